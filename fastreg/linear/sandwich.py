"""Standard errors that allow for unequal variances (White, 1980; MacKinnon and White, 1985) or for
correlation within clusters (Liang and Zeger, 1986)."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal, TypeAlias

import numpy as np

from fastreg.data.categories import distinct
from fastreg.data.frames import as_frame
from fastreg.data.inputs import find_column
from fastreg.data.source import Source
from fastreg.data.threads import serial_blas
from fastreg.kernels.arrays import Flags, Floats, Integers
from fastreg.kernels.products import add_by_group
from fastreg.linear.rowwise import FULL_LEVERAGE, Block, RowMap, residual_map
from fastreg.moments.equations import row_norms

if TYPE_CHECKING:
    from fastreg.linear.ols_result import OLSResult

CovType: TypeAlias = Literal["classical", "HC0", "HC1", "HC2", "HC3", "cluster"]
COV_TYPES = ("classical", "HC0", "HC1", "HC2", "HC3", "cluster")


@dataclass(frozen=True, eq=False)
class Sandwich:
    """The covariance of the parameters, in the orthonormal basis of X."""

    cov_type: CovType
    meat: Floats  # one square matrix for each target
    # The positions of rows of leverage 1, whose variance HC2 and HC3 cannot estimate.
    undefined: Floats
    n_clusters: int | None = None

    def depends_on_undefined(self, loadings: Floats) -> Flags:
        along = row_norms(loadings @ self.undefined.T)
        return along > 1e-6 * row_norms(loadings)


def read_groups(groups: Any, X: Any, n_rows: int) -> Integers:
    """A code from zero up for each row; -1 where the label is missing."""
    frame = as_frame(X if isinstance(groups, str) else groups)
    if isinstance(groups, str):
        position = find_column(frame, groups, "groups")
        assert frame is not None
        codes = frame.group_codes(position)
    elif frame is not None and frame.is_series:
        codes = frame.group_codes(0)
    else:
        labels = np.asarray(groups)
        if labels.ndim != 1:
            raise ValueError(f"groups must have one dimension, but has shape {labels.shape}")
        try:
            values, codes = distinct(labels)
        except TypeError:
            raise TypeError("groups must hold labels of one type, none of them missing") from None
        if (absent := values != values).any():
            codes[absent[codes]] = -1
    if len(codes) != n_rows:
        raise ValueError(f"groups has {len(codes):,} rows, but X has {n_rows:,}")
    return np.ascontiguousarray(codes, np.int64)


def sandwich(
    fit: "OLSResult", source: Source, cov_type: CovType, clusters: Integers | None
) -> Sandwich:
    assert fit.geometry is not None
    rows = residual_map(fit.geometry, fit.reader.coding, source, fit.coefs)
    n_targets, size = len(fit.coefs), rows.size
    counted = fit.weight_type == "frequency"
    inflation = fit.n_obs / fit.df_resid if fit.df_resid > 0 else np.nan
    if clusters is not None:
        return _clustered(rows, clusters, n_targets, inflation * (fit.n_obs - 1) / fit.n_obs)

    def add(state: tuple[Floats, list[Floats]], block: Block) -> None:
        meat, undefined = state
        # A row that stands for w repeats holds w times the leverage of one.
        repeats = np.where(block.roots > 0, block.roots**2, 1) if counted else 1
        scale = 1 / np.sqrt(repeats)
        if cov_type in ("HC2", "HC3"):
            leverage = block.leverage / repeats
            full = leverage > FULL_LEVERAGE
            undefined.append(block.position[:, full].T)
            room = np.where(full, np.inf, 1 - leverage)
            scale = scale / (room if cov_type == "HC3" else np.sqrt(room))
        for target, residuals in enumerate(block.extra):
            scores = block.position * (residuals * scale)
            meat[target] += scores @ scores.T

    states = rows.run(lambda: (np.zeros((n_targets, size, size)), [np.empty((0, size))]), add)
    meat = np.sum([state[0] for state in states], axis=0) * (inflation if cov_type == "HC1" else 1)
    return Sandwich(cov_type, meat, np.vstack([part for state in states for part in state[1]]))


def _clustered(rows: RowMap, clusters: Integers, n_targets: int, inflation: float) -> Sandwich:
    n_labels, size = int(clusters.max()) + 1, rows.size

    def add(state: tuple[Floats, Flags], block: Block) -> None:
        scores, present = state
        codes = clusters[block.start : block.stop]
        if (unlabelled := (codes < 0) & (block.roots > 0)).any():
            raise ValueError(f"groups has no label in row {block.start + unlabelled.argmax()}")
        present[codes[block.roots > 0]] = True
        for target, residuals in enumerate(block.extra):
            add_by_group(scores[target], codes, block.position, residuals)

    states = rows.run(
        lambda: (np.zeros((n_targets, n_labels, size)), np.zeros(n_labels, bool)), add
    )
    n_clusters = int(np.any([state[1] for state in states], axis=0).sum())
    if n_clusters < 2:
        raise ValueError("groups must hold at least two clusters")
    totals = sum((state[0] for state in states[1:]), states[0][0])
    with serial_blas():
        meat = np.array([scores.T @ scores for scores in totals])
    meat *= inflation * n_clusters / (n_clusters - 1)
    return Sandwich("cluster", meat, np.empty((0, size)), n_clusters)
