"""`RidgeCV`, `LassoCV` and `ElasticNetCV`."""

from collections.abc import Iterator
from numbers import Integral
from typing import Any, ClassVar, Self

import numpy as np

from fastreg.data.frames import as_frame
from fastreg.data.inputs import read_weights, whole
from fastreg.data.source import ColumnNames, Missing, Unknown
from fastreg.estimators.base import FlatEstimator, two_dimensional
from fastreg.estimators.lasso import enet_path
from fastreg.estimators.rescoring import rescore
from fastreg.kernels.arrays import Floats
from fastreg.linear.lasso import LassoPath
from fastreg.linear.lasso.penalty import MOST_ITERATIONS, TOLERANCE
from fastreg.selection.curve import Rule
from fastreg.selection.lasso import lasso_cv
from fastreg.selection.result import CVFit
from fastreg.selection.ridge import leaves_one_out, ridge_cv

SHARED_OPTIONS = ("fit_intercept", "standardize", "categorical", "missing", "unknown")
LASSO_OPTIONS = (
    "l1_ratio",
    "eps",
    "cv",
    "rule",
    "penalty_factor",
    "positive",
    "bounds",
    "relax",
    "tol",
    "max_iter",
)


class RidgeCV(FlatEstimator):
    """Ridge with `alpha_` chosen by cross-validation; see `fastreg.ridge_cv`.

    `best_score_` is minus the held-out mean squared error, unless `scoring` names another score.
    `store_cv_results` keeps each row's weighted squared leave-one-out error in `cv_results_`.
    `gcv_mode` is accepted as in scikit-learn and has no effect.
    """

    result_: CVFit
    # Under metadata routing, scikit-learn's own hand the groups to their splitter unasked.
    __metadata_request__fit: ClassVar = {"groups": True}

    def __init__(
        self,
        alphas: Any = 100,
        *,
        cv: Any = None,
        rule: Rule = "min",
        fit_intercept: bool = True,
        standardize: bool = False,
        scoring: Any = None,
        alpha_per_target: bool = False,
        store_cv_results: bool = False,
        categorical: ColumnNames = None,
        missing: Missing = "error",
        unknown: Unknown = "average",
        gcv_mode: str | None = None,
    ) -> None:
        self.alphas = alphas
        self.cv = cv
        self.rule = rule
        self.fit_intercept = fit_intercept
        self.standardize = standardize
        self.scoring = scoring
        self.alpha_per_target = alpha_per_target
        self.store_cv_results = store_cv_results
        self.categorical = categorical
        self.missing = missing
        self.unknown = unknown
        self.gcv_mode = gcv_mode

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None, groups: Any = None) -> Self:
        if isinstance(self.alphas, Integral) and self.alphas == 1:
            raise ValueError("alphas=1 asks for a grid of one; for the penalty 1, pass alphas=[1]")
        X = two_dimensional(X)
        shared = {name: getattr(self, name) for name in SHARED_OPTIONS}
        rescored = self.scoring not in (None, "neg_mean_squared_error")
        by_row = leaves_one_out(self.cv, groups, self.standardize)
        cv = list(self.cv) if isinstance(self.cv, Iterator) else self.cv
        result = ridge_cv(
            X,
            y,
            self.alphas,
            cv=cv,
            groups=groups,
            rule=self.rule,
            sample_weight=sample_weight,
            alpha_per_target=self.alpha_per_target,
            store_residuals=bool(self.store_cv_results or (rescored and by_row)),
            **shared,
        )
        scores = [-curve.mean[curve.index(self.rule)] for curve in result.curves]
        if rescored:
            result, scores = rescore(result, self.scoring, X, y, sample_weight, cv, groups, shared)
        self.alpha_, self.alphas_ = result.alpha, result.curve.alphas
        self.best_score_ = np.array(scores) if len(scores) > 1 else float(scores[0])
        self.__dict__.pop("cv_results_", None)
        if self.store_cv_results:
            self.cv_results_ = self._squared_errors(result, X, sample_weight)
        return self._keep(result)

    def _squared_errors(self, result: CVFit, X: Any, sample_weight: Any) -> Floats:
        """In scikit-learn's layout: the last axis follows `alphas` in the order given."""
        assert result.residuals is not None
        squares = np.square(np.moveaxis(result.residuals, 1, -1))
        if sample_weight is not None:
            weights = whole(read_weights(sample_weight, as_frame(X), len(squares)))
            squares = (squares.T * weights).T
        if isinstance(self.alphas, Integral):
            return squares
        return squares[..., np.searchsorted(-self.alphas_, -np.array(self.alphas, float, ndmin=1))]


class ElasticNetCV(FlatEstimator):
    """`ElasticNet` with `alpha_`, `l1_ratio_` and `relax_` chosen by `fastreg.lasso_cv`.

    `alphas=None` means a grid of `n_alphas`. `mse_path_` is (n_alphas, n_folds); it and a default
    `alphas_` gain a first axis if `l1_ratio` or `relax` lists several values. The arguments from
    `precompute` on are accepted as in scikit-learn and have no effect.
    """

    result_: CVFit
    path = staticmethod(enet_path)
    # Under metadata routing, scikit-learn's own hand the groups to their splitter unasked.
    __metadata_request__fit: ClassVar = {"groups": True}

    def __init__(
        self,
        *,
        l1_ratio: Any = 0.5,
        alphas: Any = None,
        eps: float | None = None,
        cv: Any = None,
        rule: Rule = "min",
        fit_intercept: bool = True,
        standardize: bool = False,
        penalty_factor: Any = None,
        positive: bool = False,
        bounds: Any = None,
        relax: Any = 0.0,
        tol: float = TOLERANCE,
        max_iter: int = MOST_ITERATIONS,
        categorical: ColumnNames = None,
        missing: Missing = "error",
        unknown: Unknown = "average",
        n_alphas: int = 100,
        precompute: Any = "auto",
        copy_X: bool = True,
        verbose: int = 0,
        n_jobs: int | None = None,
        selection: str = "cyclic",
        random_state: Any = None,
    ) -> None:
        self.l1_ratio = l1_ratio
        self.alphas = alphas
        self.eps = eps
        self.cv = cv
        self.rule = rule
        self.fit_intercept = fit_intercept
        self.standardize = standardize
        self.penalty_factor = penalty_factor
        self.positive = positive
        self.bounds = bounds
        self.relax = relax
        self.tol = tol
        self.max_iter = max_iter
        self.categorical = categorical
        self.missing = missing
        self.unknown = unknown
        self.n_alphas = n_alphas
        self.precompute = precompute
        self.copy_X = copy_X
        self.verbose = verbose
        self.n_jobs = n_jobs
        self.selection = selection
        self.random_state = random_state

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None, groups: Any = None) -> Self:
        alphas = self.n_alphas if self.alphas is None else self.alphas
        options = {name: getattr(self, name) for name in SHARED_OPTIONS + LASSO_OPTIONS}
        result = lasso_cv(
            two_dimensional(X), y, alphas, sample_weight=sample_weight, groups=groups, **options
        )
        curve, curves, path = result.curve, result.curves, result.path
        self.alpha_, self.l1_ratio_, self.relax_ = result.alpha, curve.l1_ratio, curve.relax
        errors = np.array([each.fold_errors for each in curves])
        self.mse_path_ = errors if len(curves) > 1 else errors[0]
        own_grids = len(curves) > 1 and isinstance(alphas, Integral)
        self.alphas_ = np.array([each.alphas for each in curves] if own_grids else curve.alphas)
        assert isinstance(path, LassoPath)
        index = curve.index(self.rule)
        self.dual_gap_, self.n_iter_ = path.gaps[index], path.n_iter[index]
        return self._keep(result)


class LassoCV(ElasticNetCV):
    """`Lasso` with `alpha_` chosen by cross-validation: an `ElasticNetCV` with `l1_ratio=1`."""

    @staticmethod
    def path(X: Any, y: Any, **options: Any) -> tuple[Any, ...]:
        """`ElasticNet.path` with `l1_ratio=1`."""
        return enet_path(X, y, l1_ratio=1, **options)

    def __init__(
        self,
        *,
        alphas: Any = None,
        eps: float | None = None,
        cv: Any = None,
        rule: Rule = "min",
        fit_intercept: bool = True,
        standardize: bool = False,
        penalty_factor: Any = None,
        positive: bool = False,
        bounds: Any = None,
        relax: Any = 0.0,
        tol: float = TOLERANCE,
        max_iter: int = MOST_ITERATIONS,
        categorical: ColumnNames = None,
        missing: Missing = "error",
        unknown: Unknown = "average",
        n_alphas: int = 100,
        precompute: Any = "auto",
        copy_X: bool = True,
        verbose: int = 0,
        n_jobs: int | None = None,
        selection: str = "cyclic",
        random_state: Any = None,
    ) -> None:
        super().__init__(
            l1_ratio=1.0,
            alphas=alphas,
            eps=eps,
            cv=cv,
            rule=rule,
            fit_intercept=fit_intercept,
            standardize=standardize,
            penalty_factor=penalty_factor,
            positive=positive,
            bounds=bounds,
            relax=relax,
            tol=tol,
            max_iter=max_iter,
            categorical=categorical,
            missing=missing,
            unknown=unknown,
            n_alphas=n_alphas,
            precompute=precompute,
            copy_X=copy_X,
            verbose=verbose,
            n_jobs=n_jobs,
            selection=selection,
            random_state=random_state,
        )
