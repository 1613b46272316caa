"""`ElasticNet` and `Lasso`."""

from typing import Any, Self

import numpy as np

from fastreg.data.source import ColumnNames, Missing, Unknown
from fastreg.estimators.base import two_dimensional
from fastreg.estimators.incremental import IncrementalEstimator
from fastreg.linear.lasso.fitting import StartShapeError, lasso, lasso_path
from fastreg.linear.lasso.penalty import MOST_ITERATIONS, TOLERANCE
from fastreg.linear.lasso.results import LassoFit
from fastreg.selection.fit import falling_grid

SOLVER_HINTS = {
    *("precompute", "Xy", "copy_X", "coef_init", "check_input"),
    *("verbose", "selection", "random_state"),
}


def enet_path(
    X: Any,
    y: Any,
    *,
    l1_ratio: float = 0.5,
    eps: float = 1e-3,
    alphas: Any = None,
    n_alphas: int = 100,
    positive: bool = False,
    return_n_iter: bool = False,
    sample_weight: Any = None,
    tol: float = TOLERANCE,
    max_iter: int = MOST_ITERATIONS,
    **ignored: Any,
) -> tuple[Any, ...]:
    """`fastreg.lasso_path` in the manner of scikit-learn, which fits no intercept.

    Returns the falling alphas, coefficients of shape (p, n_alphas), the gaps as shares of y'y, and
    with `return_n_iter` the iterations. Options that only tune scikit-learn's solver are ignored.
    """
    if unknown := ignored.keys() - SOLVER_HINTS:
        raise TypeError(f"path got an unexpected argument {min(unknown)!r}")
    if np.ndim(y) > 1:
        raise ValueError(
            "y must be a vector: for several targets scikit-learn's path solves the multi-task "
            "lasso, while fastreg.lasso_path fits each apart"
        )
    alphas = n_alphas if alphas is None else alphas
    given = falling_grid(alphas)
    path = lasso_path(
        two_dimensional(X),
        y,
        alphas if given is None else given,
        l1_ratio=l1_ratio,
        eps=eps,
        sample_weight=sample_weight,
        fit_intercept=False,
        positive=positive,
        tol=tol,
        max_iter=max_iter,
    )
    found = path.alphas.copy(), path.coefs.T.copy(), path.gaps.copy()
    return (*found, path.n_iter.tolist()) if return_n_iter else found


class ElasticNet(IncrementalEstimator):
    """Minimises `|y - b - Xw|² / 2n + alpha (l1_ratio |w|₁ + (1 - l1_ratio) |w|² / 2)`.

    `fastreg.lasso` describes the parameters. `dual_gap_`, like `tol`, is a share of y'y.
    `precompute`, `copy_X`, `selection` and `random_state` are accepted as in scikit-learn and have
    no effect.
    """

    result_: LassoFit
    path = staticmethod(enet_path)

    def __init__(
        self,
        alpha: Any = 1.0,
        *,
        l1_ratio: float = 0.5,
        fit_intercept: bool = True,
        standardize: bool = False,
        penalty_factor: Any = None,
        positive: bool = False,
        bounds: Any = None,
        relax: float = 0.0,
        warm_start: bool = False,
        tol: float = TOLERANCE,
        max_iter: int = MOST_ITERATIONS,
        categorical: ColumnNames = None,
        missing: Missing = "error",
        unknown: Unknown = "average",
        precompute: Any = False,
        copy_X: bool = True,
        selection: str = "cyclic",
        random_state: Any = None,
    ) -> None:
        self.alpha = alpha
        self.l1_ratio = l1_ratio
        self.fit_intercept = fit_intercept
        self.standardize = standardize
        self.penalty_factor = penalty_factor
        self.positive = positive
        self.bounds = bounds
        self.relax = relax
        self.warm_start = warm_start
        self.tol = tol
        self.max_iter = max_iter
        self.categorical = categorical
        self.missing = missing
        self.unknown = unknown
        self.precompute = precompute
        self.copy_X = copy_X
        self.selection = selection
        self.random_state = random_state

    def _lasso(self, X: Any, y: Any, sample_weight: Any, coef_init: Any) -> LassoFit:
        return lasso(
            two_dimensional(X),
            y,
            self.alpha,
            l1_ratio=self.l1_ratio,
            sample_weight=sample_weight,
            fit_intercept=self.fit_intercept,
            standardize=self.standardize,
            penalty_factor=self.penalty_factor,
            positive=self.positive,
            bounds=self.bounds,
            relax=self.relax,
            coef_init=coef_init,
            tol=self.tol,
            max_iter=self.max_iter,
            categorical=self.categorical,
            missing=self.missing,
            unknown=self.unknown,
        )

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Fit on rows, a scan or a `Moments`."""
        start = vars(self).get("coef_") if self.warm_start else None
        try:
            result = self._lasso(X, y, sample_weight, start)
        except StartShapeError:
            result = self._lasso(X, y, sample_weight, None)
        self.n_iter_, self.dual_gap_ = result.n_iter, result.gap
        if result.coef.shape[:-1] == (1,):
            # As scikit-learn does for a y of one column.
            self.n_iter_, self.dual_gap_ = result.n_iter[0], result.gap[0]
        return self._keep(result)

    @property
    def sparse_coef_(self) -> Any:
        """`coef_` as a sparse matrix, with a row for each target."""
        from scipy.sparse import csr_array

        self._fitted()
        return csr_array(np.atleast_2d(self.coef_))


class Lasso(ElasticNet):
    """Minimises `|y - b - Xw|² / 2n + alpha |w|₁`: an `ElasticNet` with `l1_ratio=1`."""

    def __init__(
        self,
        alpha: Any = 1.0,
        *,
        fit_intercept: bool = True,
        standardize: bool = False,
        penalty_factor: Any = None,
        positive: bool = False,
        bounds: Any = None,
        relax: float = 0.0,
        warm_start: bool = False,
        tol: float = TOLERANCE,
        max_iter: int = MOST_ITERATIONS,
        categorical: ColumnNames = None,
        missing: Missing = "error",
        unknown: Unknown = "average",
        precompute: Any = False,
        copy_X: bool = True,
        selection: str = "cyclic",
        random_state: Any = None,
    ) -> None:
        super().__init__(
            alpha,
            l1_ratio=1.0,
            fit_intercept=fit_intercept,
            standardize=standardize,
            penalty_factor=penalty_factor,
            positive=positive,
            bounds=bounds,
            relax=relax,
            warm_start=warm_start,
            tol=tol,
            max_iter=max_iter,
            categorical=categorical,
            missing=missing,
            unknown=unknown,
            precompute=precompute,
            copy_X=copy_X,
            selection=selection,
            random_state=random_state,
        )
