"""Tests of several coefficients of a GLM at once."""

import math
from typing import TYPE_CHECKING

import numpy as np
from scipy.special import chdtrc, fdtrc

from fastreg.data.decompositions import svd
from fastreg.kernels.arrays import Floats
from fastreg.linear.hypotheses import FTest
from fastreg.moments.equations import row_norms

if TYPE_CHECKING:
    from fastreg.iterative.glm.result import GLMResult


def _test(chi2: float, df_num: float, df_denom: float) -> FTest:
    if not df_num:
        return FTest(math.nan, math.nan, df_num, df_denom)
    statistic = chi2 / df_num
    tail = chdtrc(df_num, chi2) if df_denom == math.inf else fdtrc(df_num, df_denom, statistic)
    return FTest(statistic, float(tail), df_num, df_denom)


def wald(estimates: Floats, root: Floats, df_denom: float) -> FTest:
    """Test that estimates with the covariance `root @ root.T` are all zero."""
    errors, chi2 = row_norms(root), math.nan
    if len(errors) and (errors > 0).all():
        axes, sizes, _ = svd(root / errors[:, None])
        chi2 = float(np.square((estimates / errors) @ axes / sizes).sum())
    return _test(chi2, len(errors), df_denom)


def against_deviance(fit: "GLMResult", deviance: float, df_num: float) -> FTest:
    """Test a nested model that has this deviance, and `df_num` fewer parameters."""
    is_defined = fit.null_deviance and fit.dispersion > 0
    chi2 = max(deviance - fit.deviance, 0) / fit.dispersion if is_defined else math.nan
    return _test(chi2, df_num, fit.df_inference)


def compare(fit: "GLMResult", reduced: "GLMResult") -> FTest:
    """Test a model against one that is nested in it, or in which it is nested."""
    same_y = fit.has_intercept != reduced.has_intercept or math.isclose(
        fit.null_deviance, reduced.null_deviance, rel_tol=1e-6
    )
    if (fit.family, fit.n_obs) != (reduced.family, reduced.n_obs) or not same_y:
        raise ValueError("the two models must have the same family, rows, y, weights and offset")
    if reduced.df_resid < fit.df_resid:
        fit, reduced = reduced, fit
    gain, df_num = reduced.deviance - fit.deviance, reduced.df_resid - fit.df_resid
    if (-gain if df_num else abs(gain)) > 1e-8 * fit.null_deviance:
        raise ValueError("the models are not nested: one fits better without more parameters")
    return against_deviance(fit, reduced.deviance, df_num)
