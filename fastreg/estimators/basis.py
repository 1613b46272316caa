"""`PolynomialRegression` and `BasisRegression`."""

from typing import Any, Literal, Self

import numpy as np
from sklearn.base import MultiOutputMixin, clone

from fastreg.basis import NaturalSpline
from fastreg.basis.rows import Rows
from fastreg.data.faults import refuse_no_rows
from fastreg.data.frames import as_frame
from fastreg.data.inputs import named_targets
from fastreg.data.scan import training_rows
from fastreg.data.source import ColumnNames, Missing, Source, Unknown
from fastreg.data.splits import Folds, listed, read_splits
from fastreg.estimators.base import Estimator, LinearEstimator, method_takes_turns, two_dimensional
from fastreg.estimators.least_squares import LinearRegression
from fastreg.estimators.robust import HuberRegressor, QuantileRegressor
from fastreg.estimators.subsets import SubsetRegression
from fastreg.kernels.packer import read_block
from fastreg.kernels.products import row_roots
from fastreg.linear.fit import LinearFit, Reader
from fastreg.linear.ols_result import OLSResult
from fastreg.linear.sandwich import read_groups
from fastreg.linear.summary import Summary
from fastreg.moments.coding import all_levels
from fastreg.moments.moments import Moments
from fastreg.selection.curve import Rule
from fastreg.selection.polynomial import BasisFit, Solver, fit_basis, fit_polynomial

# These fit from sums, so a scan serves them as well as the rows do.
SQUARED_LOSS_MODULES = ("least_squares", "lasso", "cross_validated", "subsets")
ROWS_CHECKED = 64
OTHERS_FOLDS = 5  # scikit-learn's default


def _is_plain_least_squares(estimator: Any) -> bool:
    is_ours = type(estimator) is LinearRegression
    return is_ours and estimator.fit_intercept and not estimator.positive


class _OwnEstimator(Solver):
    """One of fastreg's, which reads the terms as they are computed."""

    is_least_squares = False

    def __init__(self, estimator: Any, X: Any, y: Any, groups: Any) -> None:
        self.estimator, self.given, self.groups = estimator, (X, y), groups
        self.fitted: Any = None
        self.cross_validates = hasattr(estimator, "cv")
        self.cv: Any = getattr(estimator, "cv", None)
        self.has_splitter = hasattr(self.cv, "split") and not isinstance(self.cv, str | Folds)
        module = type(estimator).__module__.rpartition(".")[2]
        self.takes_sums = module in SQUARED_LOSS_MODULES and not self.has_splitter
        if module == "subsets":  # which uses folds only if told to, and refits on rows
            if (inner := estimator.estimator) is not None and not _is_plain_least_squares(inner):
                raise TypeError(
                    "a SubsetRegression of terms predicts by least squares, so it cannot have "
                    "another estimator of its own"
                )
            self.cross_validates = self.cv is not None or estimator.criterion == "cv"
            self.takes_sums &= inner is estimator.scoring is None
        if not (hasattr(estimator, "cv") or getattr(estimator, "cov_type", None) == "cluster"):
            self.groups = None
        self.needs_rows = not self.takes_sums or self.groups is not None
        plain = {"solver": "auto", "cov_type": "classical"}
        self.rereads = any(
            getattr(estimator, name, usual) != usual for name, usual in plain.items()
        )
        self.picks_columns = module == "subsets"

    def __call__(self, rows: Rows | Moments) -> Any:
        fitted, extra, (X, y) = clone(self.estimator), {}, self.given
        if isinstance(rows, Moments) and rows.folds is not None:
            fitted.cv = rows.folds.n_splits
        elif isinstance(rows, Source):
            groups = None if self.groups is None else read_groups(self.groups, X, rows.shape[0])
            if self.has_splitter:
                if names := named_targets(y, as_frame(X)):
                    y = X[y] if isinstance(y, str) else np.column_stack([X[n] for n in names])
                fitted.cv = list(self.cv.split(X, y, groups))
            elif groups is not None:
                extra["groups"] = groups
        elif self.groups is not None and not isinstance(rows, Moments):
            raise ValueError("groups needs the rows in memory")
        self.fitted = fitted.fit(rows, **extra)
        if self.cross_validates:
            fitted.cv = self.cv
        return getattr(fitted.result_, "best", fitted.result_)


class _OtherEstimator(Solver):
    """One from another library, which is given the matrix and gives back its coefficients."""

    is_least_squares = takes_sums = False
    needs_matrix = True

    def __init__(self, estimator: Any, X: Any, groups: Any) -> None:
        self.estimator, self.X, self.groups = estimator, X, groups
        self.fitted: Any = None

    def __call__(self, rows: Rows | Moments) -> LinearFit:
        assert isinstance(rows, Source)
        schema, p = rows.schema, rows.table.n_features
        roots, n_obs, n_dropped, _ = row_roots(rows.table)
        if not n_obs:
            refuse_no_rows(n_dropped, rows.weighted)
        used = np.flatnonzero(roots)
        cells, weights = read_block(rows.table, 0, n_obs, rows=used), roots[used] ** 2
        terms, targets = cells[:, 1 : 1 + p], schema.per_target(cells[:, 1 + p :].T).T
        coding = all_levels(schema, np.einsum("n,nj->j", weights, terms) / weights.sum())
        terms = coding.select(terms)
        extra = {"sample_weight": weights} if rows.weighted else {}
        fitted = self.fitted = clone(self.estimator)
        if self.groups is not None and hasattr(fitted, "cv"):
            groups = read_groups(self.groups, self.X, len(roots))[used]
            cv = OTHERS_FOLDS if fitted.cv is None else fitted.cv
            fitted.cv = list(listed(read_splits(cv, n_obs, terms, targets, groups), n_obs))
        fitted.fit(terms, targets, **extra)
        if hasattr(fitted, "coef_"):
            coefs = np.array(fitted.coef_, np.float64).reshape(schema.n_targets, -1)
            intercepts = np.full(len(coefs), getattr(fitted, "intercept_", 0), np.float64)
            some = terms[:ROWS_CHECKED]
            error = fitted.predict(some).reshape(len(some), -1) - intercepts - some @ coefs.T
            if (
                np.abs(error) <= 1e-6 * (np.abs(intercepts) + np.abs(some) @ np.abs(coefs.T))
            ).all():
                reader = Reader(coding, rows.drops_missing)
                return LinearFit(
                    coefs=coefs,
                    intercepts=intercepts,
                    reader=reader,
                    n_obs=n_obs,
                    n_dropped=n_dropped,
                )
        raise TypeError(
            f"estimator must be linear, but a {type(fitted).__name__} does not predict "
            "intercept_ + X @ coef_"
        )


class _BasisEstimator(MultiOutputMixin, Estimator):
    result_: BasisFit
    estimator: Any

    def _solver(self, X: Any, y: Any, groups: Any) -> Solver:
        if self.estimator is None:
            return Solver()
        if isinstance(self.estimator, type) or not hasattr(self.estimator, "fit"):
            raise TypeError(f"estimator must be None or such as Ridge(), not {self.estimator!r}")
        if isinstance(self.estimator, Estimator):
            if not isinstance(self.estimator, LinearEstimator | SubsetRegression):
                raise TypeError(f"estimator must be linear, not a {type(self.estimator).__name__}")
            return _OwnEstimator(self.estimator, X, y, groups)
        return _OtherEstimator(self.estimator, X, groups)

    def _keep(self, result: BasisFit, solver: Solver) -> Self:
        self.result_, self.estimator_ = result, getattr(solver, "fitted", None)
        self.coef_, self.intercept_ = result.coef.copy(), result.intercept
        self.term_names_ = np.array(result.names, dtype=object)
        self._keep_schema(result.reader.coding.schema)
        return self

    def summary(self, level: float = 0.95) -> Summary:
        """A table of the coefficients. Print it, or display it."""
        linear = self._fitted().linear
        summary: Summary = (
            linear.summary(level) if isinstance(linear, OLSResult) else linear.summary()
        )
        return summary

    def _saved_state(self) -> dict[str, Any]:
        state = super()._saved_state()
        return state if isinstance(self.estimator_, Estimator) else state | {"estimator_": None}


class PolynomialRegression(_BasisEstimator):
    """A polynomial of the numeric columns; see `fastreg.polynomial`.

    `estimator`, such as `Ridge()` or `LassoCV()`, fits the plain powers in place of least squares,
    as it would after scikit-learn's `PolynomialFeatures`; `estimator_` is its fitted copy. `coef_`
    follows `term_names_`, and `degree_` is the degree used.
    """

    def __init__(
        self,
        degree: int | Literal["cv"] = 2,
        estimator: Any = None,
        *,
        interaction_only: bool = False,
        max_degree: int | None = None,
        cv: Any = None,
        rule: Rule = "min",
        categorical: ColumnNames = None,
        missing: Missing = "error",
        unknown: Unknown = "average",
    ) -> None:
        self.degree = degree
        self.estimator = estimator
        self.interaction_only = interaction_only
        self.max_degree = max_degree
        self.cv = cv
        self.rule = rule
        self.categorical = categorical
        self.missing = missing
        self.unknown = unknown

    @method_takes_turns
    def fit(self, X: Any, y: Any = None, sample_weight: Any = None, groups: Any = None) -> Self:
        """`groups` labels the rows for cross-validation, or for clustered errors."""
        X, options = two_dimensional(X), self.get_params(deep=False)
        del options["estimator"]
        if self.degree == 0 and isinstance(self.estimator, HuberRegressor | QuantileRegressor):
            raise ValueError("degree=0 fits the mean, so a robust estimator needs degree 1 or more")
        solver = self._solver(X, y, groups)
        result = fit_polynomial(solver, X, y, sample_weight=sample_weight, groups=groups, **options)
        self.degree_ = result.degree
        return self._keep(result, solver if result.degree else Solver())


class BasisRegression(_BasisEstimator):
    """A linear model of the terms that `basis` makes of the numeric columns.

    `basis` is one from `fastreg.basis` (by default `NaturalSpline()`), a function from a block of
    rows to their terms, or a transformer, which is fitted unless it already is. Categories are
    added beside the terms. The other parameters are those of `PolynomialRegression`.
    """

    def __init__(
        self,
        basis: Any = None,
        estimator: Any = None,
        *,
        categorical: ColumnNames = None,
        missing: Missing = "error",
        unknown: Unknown = "average",
    ) -> None:
        self.basis = basis
        self.estimator = estimator
        self.categorical = categorical
        self.missing = missing
        self.unknown = unknown

    @method_takes_turns
    def fit(self, X: Any, y: Any = None, sample_weight: Any = None, groups: Any = None) -> Self:
        """`groups` labels the rows for cross-validation, or for clustered errors."""
        X = two_dimensional(X)
        solver, basis = (
            self._solver(X, y, groups),
            NaturalSpline() if self.basis is None else self.basis,
        )
        rows = training_rows(X, y, sample_weight, self.categorical, self.missing, exclude=groups)
        return self._keep(fit_basis(basis, rows, solver, self.unknown), solver)
