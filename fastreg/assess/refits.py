"""Trials of any estimator: scikit-learn clones it, picks the rows and runs the jobs.

Its own `cross_validate` returns neither the loss of each row nor a test error that is weighted as
the fit was, and a hold-out, leave-one-out and `bias_variance` need those.
"""

import warnings
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from dataclasses import replace
from numbers import Real
from typing import Any

import numpy as np
from sklearn import get_config
from sklearn.utils import get_tags
from sklearn.utils.metadata_routing import get_routing_for_object
from sklearn.utils.parallel import Parallel, delayed
from sklearn.utils.validation import has_fit_parameter

from fastreg.assess.candidates import Candidates, Fitted, chooses_by_formula, selection_of
from fastreg.assess.faults import numbering_rows_as
from fastreg.assess.losses import Loss
from fastreg.assess.rows import Rows, take
from fastreg.assess.trials import Answer, Task, Trials
from fastreg.data.source import UnseenLevelWarning
from fastreg.data.splits import Splits
from fastreg.estimators.basis import BasisRegression, PolynomialRegression
from fastreg.kernels.arrays import Floats, Integers


def weight_arguments(estimator: Any, required: bool = True) -> list[str]:
    """The arguments of `fit` that carry weights to the model, and to each step that takes them."""
    if hasattr(estimator, "steps"):
        return [
            f"{name}__{argument}"
            for name, step in estimator.steps
            if hasattr(step, "fit")
            for argument in weight_arguments(step, required and step is estimator.steps[-1][1])
        ]
    if has_fit_parameter(estimator, "sample_weight"):
        return ["sample_weight"]
    for wrapped in ("estimator", "regressor"):
        if hasattr(getattr(estimator, wrapped, None), "fit"):
            return weight_arguments(getattr(estimator, wrapped), required)
    if required:
        raise TypeError(f"sample_weight was given, but {type(estimator).__name__} takes none")
    return []


def group_arguments(estimator: Any) -> list[str]:
    """The arguments of `fit` that carry groups to an estimator's own folds or clustered errors."""
    if hasattr(estimator, "steps"):
        name, last = estimator.steps[-1]
        return [f"{name}__{argument}" for argument in group_arguments(last)]
    if hasattr(estimator, "regressor"):
        return group_arguments(estimator.regressor)
    is_basis = isinstance(estimator, BasisRegression | PolynomialRegression)
    if is_basis and getattr(estimator, "degree", None) != "cv":
        return group_arguments(estimator.estimator)
    if getattr(estimator, "cov_type", None) == "cluster":
        return ["groups"]
    if not hasattr(estimator, "cv") or chooses_by_formula(estimator):
        return []
    if has_fit_parameter(estimator, "groups"):
        return ["groups"]
    return ["groups"] * bool(get_routing_for_object(estimator.cv).consumes("split", ["groups"]))


def fit_any(estimator: Any, data: Rows) -> Any:
    extras: dict[str, Any] = {}
    routed = get_config()["enable_metadata_routing"]
    if data.weights is not None:
        names = ["sample_weight"] if routed else weight_arguments(estimator)
        extras |= dict.fromkeys(names, data.weights)
    if data.groups is not None and (names := group_arguments(estimator)):
        extras |= dict.fromkeys(["groups"] if routed else names, data.groups)
    estimator.fit(data.X, data.y, **extras)
    return estimator


def ignoring_unseen_levels() -> AbstractContextManager[None]:
    """Rows that are held out are bound to hold some rare levels."""
    return warnings.catch_warnings(action="ignore", category=UnseenLevelWarning)


def predict_any(models: Sequence[Any], X: Any, shape: tuple[int, ...]) -> Floats:
    with ignoring_unseen_levels():
        return np.array([np.reshape(model.predict(X), shape) for model in models], np.float64)


def _as_array_if_alike(candidates: Candidates, X: Any) -> Any:
    """scikit-learn's models check a frame at each call, and then use the array of its numbers.

    One whose parameters are all plain values has no steps, and names no columns.
    """
    estimator = candidates.estimator
    if not (hasattr(X, "iloc") and X.ndim == 2 and estimator.__module__.startswith("sklearn.")):
        return X
    settings = [*estimator.get_params().values(), *candidates.settings]
    if not all(isinstance(value, Real | str | None) for value in settings):
        return X
    is_numeric = all(isinstance(kind, np.dtype) and kind.kind in "fiu" for kind in X.dtypes)
    return X.to_numpy() if is_numeric else X


class Refits(Trials):
    def __init__(self, candidates: Candidates, data: Rows, loss: Loss, n_jobs: int | None) -> None:
        super().__init__(candidates, replace(data, X=_as_array_if_alike(candidates, data.X)), loss)
        self.n_jobs = n_jobs
        estimator = candidates.estimator
        if hasattr(estimator, "__sklearn_tags__") and get_tags(estimator).input_tags.pairwise:
            raise ValueError("estimator must take rows of features, not a precomputed kernel")

    def take_grid(self, splits: Splits | None) -> None:
        self.candidates.take_grid_from(self.data.X, self.data.y, self.data.weights, splits)

    def fit(self, train: Integers) -> Fitted | None:
        if self.data.weights is not None:
            train = train[self.data.weights[train] != 0]
        if not len(train):
            return None
        counts, weights = np.bincount(train), take(self.data.weights, train)
        may_leak = self.data.groups is None and counts.max() > 1
        if may_leak and group_arguments(self.candidates.estimator):
            # The estimator's own folds would test a row on its repeats.
            train = np.flatnonzero(counts)
            weights = counts[train] * self.data.weights_of(train)
        data = replace(self.data.take(train), weights=weights)
        with numbering_rows_as(train):
            models = [fit_any(estimator, data) for estimator in self.candidates]
        return Fitted(models, selection_of(models[0]))

    def predict(self, fitted: Fitted, rows: Integers) -> Floats:
        predictions = np.zeros((len(fitted.models), len(rows), self.data.targets.shape[1]))
        used = self.data.weights_of(rows) > 0
        if used.any():
            X = take(self.data.X, rows[used])
            with numbering_rows_as(rows[used]):
                predictions[:, used] = predict_any(fitted.models, X, (used.sum(), -1))
        return predictions

    def map(self, function: Callable[[Task], Answer], tasks: Sequence[Task]) -> list[Answer]:
        return list(Parallel(self.n_jobs)(map(delayed(function), tasks)))
