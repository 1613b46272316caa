"""`LinearRegression` and `Ridge`."""

from typing import Any, Self

from fastreg.data.source import ColumnNames, Missing, Unknown
from fastreg.estimators.base import two_dimensional
from fastreg.estimators.incremental import IncrementalEstimator
from fastreg.kernels.arrays import Floats
from fastreg.linear.ols import Solver, WeightType, ols
from fastreg.linear.ols_result import OLSResult
from fastreg.linear.ridge import ridge
from fastreg.linear.sandwich import CovType
from fastreg.linear.summary import Summary
from fastreg.moments.coding import References

# scikit-learn's iterative solvers approximate what "auto" computes.
APPROXIMATE_SOLVERS = ("lsqr", "sparse_cg", "sag", "saga")


class LinearRegression(IncrementalEstimator):
    """Least squares; `fastreg.ols` describes the parameters, and `result_` holds the inference.

    `copy_X`, `tol` and `n_jobs` are accepted as in scikit-learn and have no effect: X is never
    changed, rank is decided from rounding error, and `set_num_threads` sets the threads.
    """

    result_: OLSResult
    _flattens_one_target = False

    def __init__(
        self,
        *,
        fit_intercept: bool = True,
        solver: Solver = "auto",
        positive: bool = False,
        cov_type: CovType = "classical",
        weight_type: WeightType = "precision",
        categorical: ColumnNames = None,
        reference: References = None,
        missing: Missing = "error",
        unknown: Unknown = "average",
        copy_X: bool = True,
        tol: float | None = None,
        n_jobs: int | None = None,
    ) -> None:
        self.fit_intercept = fit_intercept
        self.solver = solver
        self.positive = positive
        self.cov_type = cov_type
        self.weight_type = weight_type
        self.categorical = categorical
        self.reference = reference
        self.missing = missing
        self.unknown = unknown
        self.copy_X = copy_X
        self.tol = tol
        self.n_jobs = n_jobs

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None, groups: Any = None) -> Self:
        """Fit the rows, a scan or a `Moments`. `groups` goes with `cov_type="cluster"`."""
        result = ols(
            two_dimensional(X),
            y,
            sample_weight,
            self.fit_intercept,
            self.solver,
            positive=self.positive,
            cov_type=self.cov_type,
            groups=groups,
            weight_type=self.weight_type,
            categorical=self.categorical,
            reference=self.reference,
            missing=self.missing,
            unknown=self.unknown,
        )
        self.rank_ = result.rank
        return self._keep(result)

    def predict(self, X: Any, interval: Any = None, *, level: float = 0.95) -> Any:
        """The fitted means; or with an `interval`, what `OLSResult.predict` returns."""
        if interval is None:
            return super().predict(X)
        return self._reading(self._fitted().predict, X, interval, level=level)

    @property
    def singular_(self) -> Floats:
        """The singular values of the centred X."""
        result: OLSResult = self._fitted()
        if result.geometry is None:
            raise AttributeError(f"singular_ is not available: {result.no_inference}")
        return result.geometry.singular_values(scaled=False)[: int(result.n_obs)]

    def summary(self, level: float = 0.95) -> Summary:
        """A table of the coefficients, with the statistics of the fit. Print it, or display it."""
        result: OLSResult = self._fitted()
        return result.summary(level)


class Ridge(IncrementalEstimator):
    """Minimises `|y - intercept - X @ coef|² + alpha |coef|²`; see `fastreg.ridge`.

    `copy_X`, `max_iter`, `tol` and `random_state` are accepted as in scikit-learn and have no
    effect, and its "lsqr", "sparse_cg", "sag" and "saga" solvers mean "auto".
    """

    def __init__(
        self,
        alpha: Any = 1.0,
        *,
        fit_intercept: bool = True,
        solver: Solver = "auto",
        standardize: bool = False,
        positive: bool = False,
        categorical: ColumnNames = None,
        missing: Missing = "error",
        unknown: Unknown = "average",
        copy_X: bool = True,
        max_iter: int | None = None,
        tol: float | None = None,
        random_state: Any = None,
    ) -> None:
        self.alpha = alpha
        self.fit_intercept = fit_intercept
        self.solver = solver
        self.standardize = standardize
        self.positive = positive
        self.categorical = categorical
        self.missing = missing
        self.unknown = unknown
        self.copy_X = copy_X
        self.max_iter = max_iter
        self.tol = tol
        self.random_state = random_state

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Fit the rows, a scan or a `Moments`."""
        # scikit-learn's "lbfgs" is its solver for `positive`.
        approximate = APPROXIMATE_SOLVERS + (("lbfgs",) if self.positive else ())
        solver: Solver = "auto" if self.solver in approximate else self.solver
        result = ridge(
            two_dimensional(X),
            y,
            self.alpha,
            sample_weight=sample_weight,
            fit_intercept=self.fit_intercept,
            solver=solver,
            standardize=self.standardize,
            positive=self.positive,
            categorical=self.categorical,
            missing=self.missing,
            unknown=self.unknown,
        )
        self.n_iter_, self.solver_ = 1, solver
        return self._keep(result)
