"""F tests of linear hypotheses."""

import math
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from fastreg.data.blas_threads import blas_for
from fastreg.data.decompositions import eigh, product, svd
from fastreg.data.schema import describe_unknown
from fastreg.kernels.arrays import Floats, Integers
from fastreg.kernels.cholesky import regress
from fastreg.linear.intervals import special
from fastreg.linear.primal import solve_system
from fastreg.moments.coding import Coding
from fastreg.moments.equations import LARGEST_DOUBLE_INFLATION, row_norms

if TYPE_CHECKING:
    from fastreg.linear.ols_result import OLSResult


class FTest(NamedTuple):
    """An F test. With several targets, `statistic` and `pvalue` hold one value for each."""

    statistic: Any
    pvalue: Any
    df_num: float
    df_denom: float


def f_test(fit: "OLSResult", gains: Floats, df_num: float, robust: Floats | None = None) -> FTest:
    """Test a nested model with `df_num` fewer parameters, whose rss is larger by `gains`.

    Any `robust` statistics take the place of the classical ones.
    """
    df, statistics = fit.df_resid, []
    share = df / df_num if df > 0 and df_num > 0 else math.nan
    each = zip(
        gains.tolist(), fit.residual_squares.tolist(), fit.target_noise.tolist(), strict=True
    )
    for target, (gain, rss, noise) in enumerate(each):
        if rss <= noise * noise and gain <= noise * noise:  # zero over zero, in an exact fit
            statistics.append(math.nan)
        elif robust is not None:
            statistics.append(robust.item(target))
        else:
            statistics.append(max(gain, 0) * (share / rss if rss else share * math.inf))
    df, fdtrc = df if fit.robust is None else fit.df_inference, special().fdtrc
    if fit.reader.coding.schema.single_target:
        return FTest(
            statistics[0], float(fdtrc(float(df_num), float(df), statistics[0])), df_num, df
        )
    return FTest(np.array(statistics), fdtrc(df_num, df, statistics), df_num, df)


def find_coefficients(coding: Coding, columns: Any) -> Integers:
    """A column of X stands for all its coefficients; a level's name stands for its own."""
    columns = [columns] if isinstance(columns, (str, int, np.integer)) else list(columns)
    if not columns:
        raise ValueError("columns is empty; name at least one to test")
    found: list[int] = []
    for column in columns:
        if isinstance(column, str) and column not in coding.schema.input_names:
            if column not in coding.names:
                known = coding.schema.input_names + coding.names
                raise ValueError(f"columns: the model has no {describe_unknown(column, known)}")
            found.append(coding.names.index(column))
        else:
            found += coding.terms[coding.schema.find(column, "columns")]
    return np.array(sorted(set(found)), np.int64)


def _plain_gains(fit: "OLSResult", chosen: Integers) -> Floats | None:
    """The rise in each rss without these coefficients; None if they are too correlated."""
    loadings, coefs = fit.required_geometry().whitener.take(chosen, 0), fit.coefs.take(chosen, 1)
    covariance, no_penalty = product(loadings, loadings.T), np.zeros(len(chosen))
    solved = solve_system(covariance, no_penalty, coefs, None, LARGEST_DOUBLE_INFLATION)
    return None if solved is None else np.vecdot(solved, coefs)


def all_zero(fit: "OLSResult", chosen: Integers) -> FTest:
    """Test that these coefficients are all zero."""
    geometry = fit.required_geometry()
    p = len(geometry.whitener)
    if not (len(geometry.aliases) and geometry.unidentified[1 + chosen].any()):
        if fit.robust is None and len(chosen) and (gains := _plain_gains(fit, chosen)) is not None:
            return f_test(fit, gains, len(chosen))
        contrasts = np.zeros((len(chosen), 1 + p))
        contrasts[np.arange(len(chosen)), 1 + chosen] = 1
        if fit.robust is not None or len(chosen) < p / 2:
            return wald(fit, contrasts, np.zeros(len(chosen)))
    reduced = geometry.equations.select(np.delete(np.arange(p), chosen))
    df_num = len(geometry.factor.root) - len(reduced.factor.root)
    if fit.robust is None:
        rss = regress(reduced.system, reduced.factor.whitener, None, reduced.noise)[1]
        return f_test(fit, rss - fit.residual_squares, df_num)
    # What can be tested is the part of the fit that the remaining columns cannot reproduce.
    root = geometry.factor.root
    contrasts = np.zeros((df_num, 1 + p))
    with blas_for(p):
        spanned = np.delete(root, chosen, axis=1) @ reduced.factor.whitener
        beyond = svd(spanned, True)[0][:, spanned.shape[1] :] if spanned.size else np.eye(len(root))
        contrasts[:, 1 + chosen] = beyond.T @ root[:, chosen]
    return wald(fit, contrasts, np.zeros(df_num), identified=True)


def wald(fit: "OLSResult", contrasts: Floats, values: Floats, identified: bool = False) -> FTest:
    """Test that `contrasts @ [intercept, coef] == values`, under the fit's covariance."""
    geometry = fit.required_geometry()
    statistics = np.full(len(fit.coefs), np.nan)
    if not len(contrasts) or not (identified or geometry.identifies(contrasts).all()):
        return f_test(fit, statistics, len(contrasts))
    with blas_for(len(geometry.basis)):
        loadings = contrasts @ geometry.basis
        lengths = row_norms(loadings)
        if not lengths.all():
            raise ValueError("a row of the hypothesis involves no parameter of the model")
        left, sizes, directions = svd(loadings / lengths[:, None])
        if len(sizes) < len(contrasts) or sizes[-1] < 1e-14:
            raise ValueError("the rows of the hypothesis are not independent")
        # The departures from the hypothesis, in orthonormal directions.
        departures = ((fit.parameters @ contrasts.T - values) / lengths) @ left / sizes
        gains = row_norms(departures) ** 2
        if fit.robust is None:
            return f_test(fit, gains, len(sizes))
        for target, meat in enumerate(fit.robust.meat if fit.df_resid > 0 else ()):
            variances, axes = eigh(directions @ meat @ directions.T)
            errors = fit.robust.errors(axes.T @ directions, fit, slice(target, target + 1))
            if variances[0] > 1e-13 * variances[-1]:
                statistics[target] = np.mean((departures[target] @ axes / errors[0]) ** 2)
    return f_test(fit, gains, len(sizes), np.where(fit.total_squares > 0, statistics, np.nan))


def compare(fit: "OLSResult", reduced: "OLSResult") -> FTest:
    """Test a model against one that is nested in it."""
    if fit.robust is not None:
        raise ValueError("compare assumes equal variances; use f_test with a robust cov_type")
    same_y = fit.total_squares.shape == reduced.total_squares.shape and (
        fit.has_intercept != reduced.has_intercept
        or np.allclose(fit.total_squares, reduced.total_squares, rtol=1e-8, atol=0)
    )
    if fit.n_obs != reduced.n_obs or not same_y:
        raise ValueError(
            "the two models must be fitted to the same rows, y and weights; they have "
            f"{fit.n_obs:,} and {reduced.n_obs:,} rows"
        )
    if reduced.df_resid < fit.df_resid:
        return compare(reduced, fit)
    gains, df_num = reduced.residual_squares - fit.residual_squares, reduced.df_resid - fit.df_resid
    rounding = 1e-8 * fit.total_squares
    if not df_num and (np.abs(gains) > rounding).any():
        raise ValueError("the models are not nested: they differ, but have equally many parameters")
    if (gains < -rounding).any():
        raise ValueError("the models are not nested: the smaller one fits better")
    return f_test(fit, gains, df_num)
