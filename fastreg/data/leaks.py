"""Notices a target that was computed from a column which is still among the features."""

import warnings

import numpy as np

from fastreg.data.categories import Coded
from fastreg.data.inputs import Inputs, Targets, whole
from fastreg.kernels.arrays import Numbers

FEWEST_ROWS, MOST_ROWS = 10, 2000


def _is_function(x: Numbers, y: Numbers, is_category: bool) -> bool:
    """Of a number, only one that never turns back counts, since any y is one of distinct values."""
    pairs = np.column_stack([each[:: 1 + len(x) // MOST_ROWS] for each in (x, y)]).astype(float)
    pairs = pairs[np.isfinite(pairs).all(axis=1)]
    runs, rises = np.diff(pairs[pairs[:, 0].argsort()], axis=0).T
    if len(pairs) < FEWEST_ROWS or not rises.any() or rises[runs == 0].any():
        return False
    return is_category or not rises.min() < 0 < rises.max()


def warn_if_leaked(inputs: Inputs, targets: Targets) -> None:
    """The name alone proves nothing: `frame.x + noise` and `frame.x.shift()` keep it too."""
    if not inputs.names or not targets.names or inputs.n_columns == 1:
        return
    for name, target in zip(targets.names, targets.panels, strict=True):
        if name in inputs.names:
            panel = inputs.panels[inputs.names.index(name)]
            assert isinstance(panel, Coded | np.ndarray | list)
            values = panel.codes if isinstance(panel, Coded) else whole(panel)
            if _is_function(values, whole(target), isinstance(panel, Coded)):
                warnings.warn(
                    f"y is computed from column {name!r}, which is still a feature, so the model "
                    "is given its answer; drop it from X, or rename y if that is meant",
                    stacklevel=6,
                )
