"""An estimator at each value of one parameter, and what is known about fastreg's own."""

import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cache
from inspect import signature
from numbers import Integral, Real
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import clone

from fastreg.data.lazy import cached_property
from fastreg.data.passes import multiply
from fastreg.data.schema import describe_unknown
from fastreg.data.source import Source
from fastreg.data.splits import EachRow, Folds, Splits
from fastreg.estimators.cross_validated import ElasticNetCV, LassoCV, RidgeCV
from fastreg.estimators.lasso import ElasticNet, Lasso
from fastreg.estimators.least_squares import LinearRegression, Ridge
from fastreg.estimators.subsets import SubsetRegression
from fastreg.kernels.arrays import Floats, Integers, Numbers
from fastreg.linear.fit import LinearFit, Path, Reader
from fastreg.linear.iterative import ITERATIVE_SOLVERS
from fastreg.linear.lasso.fitting import lasso_path
from fastreg.linear.ridge_path import ridge_path
from fastreg.linear.small import plain_solution
from fastreg.linear.subsets.columns import features_of
from fastreg.linear.subsets.result import SubsetResult
from fastreg.moments.coding import all_levels
from fastreg.moments.sums import Sums
from fastreg.selection.fit import UnequalScalesWarning
from fastreg.selection.lasso import lasso_cv
from fastreg.selection.subsets import best_subset

GRID_SIZE = 50
# Beyond this many penalties, one decomposition costs less than a factor for each.
MOST_PLAIN_FITS = 8
# By exact type, since a subclass may fit something else.
PATHS: dict[type, Callable[..., Path]] = {
    Ridge: ridge_path,
    Lasso: lasso_path,
    ElasticNet: lasso_path,
}
SELECTING = (RidgeCV, LassoCV, ElasticNetCV)
LINEAR = (LinearRegression, *PATHS, *SELECTING, SubsetRegression)
# Parameters that decide how the rows are read or split, which all candidates must share.
READING = ("categorical", "missing", "solver")
SPLITTING = ("cv", "standardize", "scoring")
SEARCHING = ("cv", "criterion", "exclude", "estimator", "scoring")
# Values that change no prediction of a fold, but could stop its fit.
LENIENT = {"unknown": "average", "cov_type": "classical"}
# Values that leave a parameter for the estimator to choose.
OPEN = {"degree": "cv", "size": None}


class Planes(NamedTuple):
    """m linear models that read rows alike: `intercepts` is (m, k) and `coefs` is (m, k, p)."""

    reader: Reader
    intercepts: Floats
    coefs: Floats

    @classmethod
    def of(cls, fit: LinearFit | Path) -> "Planes":
        if isinstance(fit, LinearFit):
            return cls(fit.reader, fit.intercepts[None], fit.coefs[None])
        intercepts = fit.intercepts.reshape(len(fit), -1)
        return cls(fit.reader, intercepts, fit.coefs.reshape(*intercepts.shape, -1))

    @classmethod
    def of_subsets(cls, found: SubsetResult, fits: Sequence[LinearFit]) -> "Planes":
        """Over all the columns that were searched."""
        kept, whole = found.shortlist, found.shortlist.whole
        # The shares of a category's levels matter only if a fit has it.
        means = np.ones(whole.starts[-1])
        means[features_of(whole.starts, kept.columns)] = kept.sums.means[:-1]
        coding = all_levels(whole, means)
        coefs = coding.select(np.array([kept.spread(fit) for fit in fits]))
        intercepts = np.array([fit.intercepts for fit in fits])
        return cls(Reader(coding, kept.drops_missing), intercepts, coefs[:, None])

    def predict(self, source: Source, rows: Integers | None = None) -> Floats:
        """Of shape (m, rows, k). `source` has the reader's layout."""
        intercepts = self.intercepts
        laid_out = self.reader.lay_out(intercepts.ravel(), self.coefs.reshape(intercepts.size, -1))
        values = multiply(source.table, laid_out, rows=rows)[0]
        return values.reshape(*intercepts.shape, -1).transpose(0, 2, 1)


class Fitted(NamedTuple):
    """The candidates, in order, as estimators or as `Planes`; and what the first selected."""

    models: Sequence[Any]
    chosen: Mapping[str, Any] | None = None
    train_error: Floats | None = None  # if it came with the fit


def selection_of(model: Any) -> Mapping[str, Any] | None:
    """The parameters that a fitted estimator, or the last step of a pipeline, chose for itself."""
    while hasattr(model, "steps"):
        model = model.steps[-1][1]
    chosen = getattr(model, "best_params_", None)
    if chosen is None and hasattr(model, "cv"):
        listed = [name for name in ("l1_ratio", "relax") if np.ndim(getattr(model, name, 0))]
        listed += [name for name, left in OPEN.items() if getattr(model, name, 0) == left]
        names = [name for name in ("alpha", *listed) if hasattr(model, f"{name}_")]
        chosen = {name: getattr(model, f"{name}_") for name in names}
    return dict(chosen) if chosen else None


def chooses_by_formula(estimator: Any) -> bool:
    """Whether it is a search for subsets that holds no rows out, unless it is given groups."""
    return isinstance(estimator, SubsetRegression) and (
        estimator.cv is estimator.estimator is estimator.scoring is None
        and estimator.criterion != "cv"
    )


@cache
def _parameters(function: Callable[..., Any]) -> tuple[str, ...]:
    return tuple(signature(function).parameters)


def _unfitted(estimator: Any) -> tuple[Any, dict[str, Any]]:
    """A copy, and its parameters. Ours change none in place, and `clone` outlasts a small fit."""
    kind: type = type(estimator)
    if kind not in LINEAR or getattr(estimator, "estimator", None) is not None:
        return (other := clone(estimator)), other.get_params()
    settings = {name: getattr(estimator, name) for name in _parameters(kind)}
    return kind(**settings), settings


def _as_array(values: Sequence[Any]) -> Numbers:
    if all(isinstance(value, Real) and not isinstance(value, bool) for value in values):
        return np.array(values)
    return np.fromiter(values, object, len(values))


class Candidates:
    """Without a `parameter`, the estimator alone."""

    def __init__(self, estimator: Any, parameter: str | None = None, values: Any = None) -> None:
        if isinstance(estimator, type) or not all(
            hasattr(estimator, method) for method in ("fit", "predict", "get_params")
        ):
            given = estimator if isinstance(estimator, type) else f"a {type(estimator).__name__}"
            raise TypeError(
                f"estimator must be an object with fit, predict and get_params, such as "
                f"fastreg.Ridge(), not {given}"
            )
        kind = type(estimator)
        self.estimator, settings = _unfitted(estimator)
        self.name, self.parameter = kind.__name__, parameter
        self.drops_missing = any(
            name.split("__")[-1] == "missing" and isinstance(value, str) and value == "drop"
            for name, value in settings.items()
        )
        # An estimator with steps may leave columns out.
        self.reads_all = settings.get("exclude") is None and "__" not in " ".join(settings)
        if parameter is not None and parameter not in settings:
            unknown = describe_unknown(parameter, list(settings))
            raise ValueError(f"parameter: {self.name} has no parameter {unknown}")
        self.searches, self.is_ridge = kind is SubsetRegression, kind in (Ridge, RidgeCV)
        shared = READING + SPLITTING * (kind in SELECTING) + SEARCHING * self.searches
        self.fits_sums = kind in LINEAR and parameter not in shared
        self.selects = kind in SELECTING
        if self.searches:
            self.fits_sums &= estimator.estimator is estimator.scoring is None
            self.selects = not chooses_by_formula(estimator)
        elif self.fits_sums:
            # A scorer is given rows, and may not take the weights that would stand for a fold.
            self.fits_sums = settings.get("scoring") in (None, "neg_mean_squared_error")
        self.selects &= self.fits_sums
        # Rows that every candidate reads in full can be read once. Excluded columns are not read.
        self.is_linear = self.fits_sums and self.reads_all
        if self.fits_sums:
            vars(self.estimator).update({k: v for k, v in LENIENT.items() if k in settings})
            if settings.get("solver") in ITERATIVE_SOLVERS:  # which approach what "auto" computes
                self.estimator.solver = "auto"
        self.given = values
        self.path = PATHS.get(type(estimator)) if parameter == "alpha" else None
        self.shares_path = not (type(estimator) is Ridge and estimator.positive)

    @property
    def needs_grid(self) -> bool:
        """Whether `values` is a count, or absent, and the data can choose them."""
        if self.searches:
            return self.parameter == "size" and self.given is None
        return self.path is not None and isinstance(self.given, Integral | None)

    def take_grid_from(
        self, X: Any, y: Any = None, weights: Any = None, splits: Splits | None = None
    ) -> None:
        """Every size, or all that ridge's penalty can do. The lasso's grid grows to its best."""
        if not self.needs_grid:
            return
        if self.searches:
            options = vars(self.estimator) | {"method": "forward", "size": None}
            options |= {"categorical": None} if y is None else {}
            self.given = list(best_subset(X, y, weights, **options).subsets)
            return
        count = GRID_SIZE if self.given is None else self.given
        if self.is_ridge:
            self.given = self._path(count, X, y, weights).alphas
            return
        cv = "loo" if isinstance(splits, EachRow) else splits
        with warnings.catch_warnings(action="ignore", category=UnequalScalesWarning):
            fit = lasso_cv(X, y, count, cv=cv, sample_weight=weights, **self._options(y))
        self.given = fit.curve.alphas

    @cached_property
    def on_stored_folds(self) -> dict[str, Any]:
        """The changes that make an estimator select on the folds of a `Moments`."""
        if not (self.selects and isinstance(self.estimator.cv, Integral | Folds)):
            return {}
        return {"cv": None, "criterion": "cv"} if self.searches else {"cv": None}

    @cached_property
    def settings(self) -> list[Any]:
        """The values, as they were given."""
        if self.parameter is None:
            if self.given is not None:
                raise ValueError("values needs parameter, the name of what they are values of")
            return [None]
        if isinstance(self.given, str) or not np.iterable(self.given):
            raise ValueError(
                f"values must list the values of {self.parameter!r} to try, not {self.given!r}"
            )
        if not (values := list(self.given)):
            raise ValueError("values is empty")
        return values

    @cached_property
    def values(self) -> Numbers:
        return _as_array(self.settings)

    def __len__(self) -> int:
        return len(self.settings)

    def __iter__(self) -> Iterator[Any]:
        """A new estimator for each value."""
        for value in self.settings:
            if self.is_linear:
                # Quicker still than `_unfitted`.
                estimator = object.__new__(type(self.estimator))
                estimator.__dict__ = vars(self.estimator).copy()
            else:
                estimator = clone(self.estimator)
            if self.parameter is not None:
                estimator.set_params(**{self.parameter: clone(value, safe=False)})
            yield estimator

    @property
    def is_plain_ridge(self) -> bool:
        """Whether all are least squares or ridge that treat columns alike, and vary only alpha."""
        settings = vars(self.estimator)
        return (
            type(self.estimator) in (LinearRegression, Ridge)
            and self.parameter in (None, "alpha")
            and not (settings.get("positive") or settings.get("standardize"))
        )

    def ridge_alphas(self) -> Floats | None:
        """Each candidate's penalty, if they are plain ridge with one fixed penalty."""
        if not self.is_plain_ridge:
            return None
        alphas = self.values if self.parameter else _as_array([getattr(self.estimator, "alpha", 0)])
        return None if alphas.dtype == object else alphas.astype(np.float64)

    @cached_property
    def few_alphas(self) -> list[float]:
        """The `ridge_alphas`, or none unless it pays to solve for each."""
        alphas = self.ridge_alphas()
        if alphas is None or len(alphas) > MOST_PLAIN_FITS:
            return []
        return alphas.tolist() if ((alphas >= 0) & (alphas < np.inf)).all() else []

    def fill_plainly(self, planes: Floats, sums: Sums) -> bool:
        """With each candidate's `[intercept, coef]` for each target, from sums without categories.

        False unless they are a few plain ridges, and well conditioned.
        """
        centre = self.estimator.fit_intercept
        for at, alpha in enumerate(self.few_alphas):
            if (fit := plain_solution(sums, centre, None, alpha, False, sums.weight)) is None:
                return False
            planes[at] = fit[0][:, : planes.shape[2]]
        return bool(self.few_alphas)

    @cached_property
    def _path_options(self) -> dict[str, Any]:
        """The estimator's other parameters choose a method, which changes no answer."""
        assert self.path is not None
        accepted = _parameters(self.path)
        return {name: value for name, value in vars(self.estimator).items() if name in accepted}

    def _options(self, y: Any) -> dict[str, Any]:
        return self._path_options | ({"categorical": None} if y is None else {})

    def _path(self, alphas: Any, X: Any, y: Any, weights: Any) -> Path:
        assert self.path is not None
        return self.path(X, y, alphas=alphas, sample_weight=weights, **self._options(y))

    def _search(self, X: Any, y: Any, weights: Any, changes: dict[str, Any]) -> Fitted:
        """One search serves every size, unless it is stepwise, where larger sizes alter smaller."""
        options = vars(self.estimator) | changes
        if (
            self.parameter == "size"
            and self.values.dtype.kind == "i"
            and options["method"] != "stepwise"
            and options["criterion"] is options["cv"] is options["max_size"] is None
        ):
            options |= {"size": None, "max_size": self.values.max()}
            found = best_subset(X, y, weights, **options)
            return Fitted([Planes.of_subsets(found, [*map(found.model, self.values)])])
        each = [best_subset(X, y, weights, **vars(estimator) | changes) for estimator in self]
        is_open = self.parameter != "size" and options["size"] is None
        chosen = {"size": each[0].size} if is_open else None
        return Fitted([Planes.of_subsets(found, [found.best]) for found in each], chosen)

    def fit_linear(self, X: Any, y: Any = None, weights: Any = None, **changes: Any) -> Fitted:
        """Fit fastreg's own estimators to rows or a `Moments`: by one path, where there is one."""
        if self.path is not None and self.shares_path and self.values.dtype != object:
            return Fitted([Planes.of(self._path(self.values, X, y, weights))])
        if y is None:
            changes["categorical"] = None
        if self.searches:
            return self._search(X, y, weights, changes)
        models: list[Planes] = []
        chosen = None
        for each in self:
            vars(each).update(changes)
            each.fit(X, y, weights)
            if self.selects and not models:
                chosen = selection_of(each)
            models.append(Planes.of(each.result_))
        return Fitted(models, chosen)
