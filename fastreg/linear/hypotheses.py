"""F tests of linear hypotheses."""

from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from fastreg.data.decompositions import cholesky_step, eigh, product, svd
from fastreg.data.schema import describe_unknown
from fastreg.data.threads import blas_for
from fastreg.kernels.arrays import Floats, Integers
from fastreg.kernels.cholesky import regress
from fastreg.kernels.linear.definite import solve_definite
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


def _test(fit: "OLSResult", statistics: Floats, gains: Floats, df_num: float) -> FTest:
    from scipy.special import fdtrc

    # In an exact fit, a gain no larger than rounding is zero over zero.
    is_rounding = np.maximum(fit.residual_squares, gains) <= fit.target_noise**2
    statistics = np.where(is_rounding, np.nan, statistics)
    shaped = fit.reader.coding.schema.per_target
    pvalues = fdtrc(df_num, fit.df_inference, statistics)
    return FTest(shaped(statistics), shaped(pvalues), df_num, fit.df_inference)


def classical(fit: "OLSResult", gains: Floats, df_num: float) -> FTest:
    """Test a nested model with `df_num` fewer parameters, whose rss is larger by `gains`."""
    with np.errstate(divide="ignore", invalid="ignore"):
        statistics = np.maximum(gains, 0) / (df_num if df_num > 0 else np.nan) / fit.sigmas**2
    return _test(fit, statistics, gains, df_num)


def find_coefficients(coding: Coding, columns: Any) -> Integers:
    """A column of X stands for all its coefficients; a level's name stands for its own."""
    columns = [columns] if isinstance(columns, str | int | np.integer) else list(columns)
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
    return np.array(sorted(set(found)), dtype=np.int64)


def _plain_gains(fit: "OLSResult", chosen: Integers) -> Floats | None:
    """The rise in each rss without these coefficients; None if they are too correlated."""
    loadings, coefs = fit.required_geometry().whitener[chosen], fit.coefs[:, chosen]
    system = product(loadings, loadings.T), np.zeros(len(chosen)), None
    solved = cholesky_step(len(chosen), solve_definite, *system, coefs, LARGEST_DOUBLE_INFLATION)
    return None if solved is None else (solved * coefs).sum(axis=1)


def all_zero(fit: "OLSResult", chosen: Integers) -> FTest:
    """Test that these coefficients are all zero."""
    geometry = fit.required_geometry()
    p = len(geometry.whitener)
    if not (len(geometry.aliases) and geometry.unidentified[1 + chosen].any()):
        if fit.robust is None and len(chosen) and (gains := _plain_gains(fit, chosen)) is not None:
            return classical(fit, gains, len(chosen))
        contrasts = np.zeros((len(chosen), 1 + p))
        contrasts[np.arange(len(chosen)), 1 + chosen] = 1
        if fit.robust is not None or len(chosen) < p / 2:
            return wald(fit, contrasts, np.zeros(len(chosen)))
    reduced = geometry.equations.select(np.delete(np.arange(p), chosen))
    df_num = len(geometry.factor.root) - len(reduced.factor.root)
    if fit.robust is None:
        rss = regress(reduced.system, reduced.factor.whitener, None, reduced.noise)[1]
        return classical(fit, rss - fit.residual_squares, df_num)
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
        return classical(fit, statistics, len(contrasts))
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
            return classical(fit, gains, len(sizes))
        if fit.df_resid > 0 and not fit.robust.depends_on_undefined(directions).any():
            for target, meat in enumerate(fit.robust.meat):
                variances, axes = eigh(directions @ meat @ directions.T)
                if variances[0] > 1e-13 * variances[-1]:
                    statistics[target] = np.mean((departures[target] @ axes) ** 2 / variances)
    return _test(fit, np.where(fit.total_squares > 0, statistics, np.nan), gains, len(sizes))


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
    return classical(fit, gains, df_num)
