"""`fastreg.glm`."""

import math
import operator
import warnings
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from scipy.linalg import eigh

from fastreg.data.convergence import ConvergenceWarning
from fastreg.data.options import check_choice, check_count, check_number
from fastreg.data.source import ColumnNames, Missing, Unknown
from fastreg.iterative.convex.batch import Batch
from fastreg.iterative.convex.newton import Outcome, warn_if_short
from fastreg.iterative.convex.rows import Rows
from fastreg.iterative.convex.setting import Setting
from fastreg.iterative.convex.space import Space, Whitened
from fastreg.iterative.convex.survey import Survey
from fastreg.iterative.glm.families import FAMILIES, Family, FamilyName, shape_terms
from fastreg.iterative.glm.result import GLMResult, describe_separation
from fastreg.iterative.glm.solver import Deviance, balance_log_odds, minimise
from fastreg.kernels.arrays import Flags, Floats
from fastreg.linear.ols import WeightType
from fastreg.moments.coding import References
from fastreg.moments.equations import row_norms

# Under separation: the curvature that counts as none, and the part of a coefficient's axis that
# must lie in those directions for it to diverge.
NO_CURVATURE, DIVERGING_PART = 1e-8, 1e-5
ROUNDING = 1e-14


class SeparationWarning(ConvergenceWarning):
    """Some rows can be predicted perfectly, so some coefficients have no finite estimate."""


class Estimate(NamedTuple):
    intercept: float
    coef: Floats
    deviance: float
    null_deviance: float
    pearson: float
    df_model: float
    loadings: Floats | None = None
    diverging: Flags | None = None
    outcome: Outcome | None = None


def glm(
    X: Any,
    y: Any = None,
    family: FamilyName = "gaussian",
    *,
    alpha: float = 0.0,
    sample_weight: Any = None,
    offset: Any = None,
    fit_intercept: bool = True,
    standardize: bool = False,
    weight_type: WeightType = "precision",
    tol: float = 1e-6,
    max_iter: int | None = None,
    categorical: ColumnNames = None,
    reference: References = None,
    missing: Missing = "error",
    unknown: Unknown = "average",
) -> GLMResult:
    """Minimise `deviance / (2 sum(sample_weight)) + alpha |coef|² / 2`.

    The mean of y is the inverse link of `intercept + X @ coef + offset` (Nelder and Wedderburn,
    1972). Newton's method runs until a step changes that by a root mean square of at most `tol`,
    and takes that step too, which leaves an error of about `tol`².

    Parameters
    ----------
    X : array, sparse matrix, data frame, scan or Dask collection
    y : array of shape (n,), or the name of a column of X
    family : {"gaussian", "binomial", "poisson", "gamma"}
        The links are identity, logit, log and log. A binomial y is a proportion, from 0 to 1.
    alpha : float
        The L2 penalty, as in scikit-learn's `PoissonRegressor`. It leaves no standard errors.
    sample_weight : array of shape (n,), or the name of a column of X
        For a binomial proportion, the number of trials.
    offset : array of shape (n,), or the name of a column of X
        A term with coefficient 1, such as the logarithm of an exposure.
    standardize : bool
        Penalise the coefficients of unit-variance columns.
    max_iter : int
        By default 200 Newton steps, or 20,000 of L-BFGS, which takes wide penalised problems.

    `fastreg.ols` describes the other parameters.
    """
    check_choice("family", family, tuple(FAMILIES))
    check_choice("weight_type", weight_type, ("precision", "frequency"))
    tol = check_number("tol", tol, 0, 1)
    max_iter = None if max_iter is None else check_count("max_iter", max_iter, 1)
    setting = Setting(alpha, fit_intercept, standardize, reference, unknown)
    rows = Rows.read(X, y, sample_weight, categorical, missing, offset)
    chosen, counted = FAMILIES[family], weight_type == "frequency"
    if family != "gaussian":
        rows.check_rereadable(f"the {family} family")
    # Where the dispersion is estimated, the standard errors come from the survey.
    found = setting.survey(rows, partial(chosen.look, counted), not chosen.has_dispersion)
    with setting.threads(found):
        space = setting.space(found)
        if family == "gaussian" and isinstance(space, Whitened):
            estimate = _least_squares(space, found, setting.alpha)
        else:
            estimate = _maximum_likelihood(rows, space, found, chosen, setting.alpha, tol, max_iter)

    n_obs: float = found.n_obs
    if counted:
        n_obs = int(found.weight) if found.weight.is_integer() else found.weight
    df_resid = n_obs - estimate.df_model - space.first
    dispersion = 1.0
    if chosen.has_dispersion:
        dispersion = estimate.pearson / df_resid if df_resid > 0 else math.nan
    outcome, no_flags = estimate.outcome, np.zeros(1 + len(estimate.coef), bool)
    fields = setting.fields(rows, found, space, estimate.intercept, estimate.coef)
    fields["n_obs"] = n_obs
    fit = GLMResult(
        **fields,
        family=family,
        alpha=setting.alpha,
        offset=offset if isinstance(offset, str) else None,
        has_intercept=space.has_intercept,
        weight_type=weight_type if rows.origin.weighted else None,
        df_model=estimate.df_model,
        deviance=estimate.deviance,
        null_deviance=estimate.null_deviance,
        pearson_chi2=estimate.pearson,
        dispersion=dispersion,
        loglik=_loglik(rows, found, chosen, counted, estimate.deviance, dispersion),
        loadings=estimate.loadings,
        unidentified=(
            space.geometry.unidentified
            if isinstance(space, Whitened) and not setting.alpha
            else no_flags
        ),
        diverging=no_flags if estimate.diverging is None else estimate.diverging,
        n_iter=1 if outcome is None else outcome.n_iter,
        converged=outcome is None or outcome.converged,
    )
    if fit.separated:
        warnings.warn(describe_separation(fit), SeparationWarning, stacklevel=2)
    elif outcome is not None:
        warn_if_short(outcome, "the GLM", tol)
    return fit


def _least_squares(space: Whitened, found: Survey, alpha: float) -> Estimate:
    coefs, intercepts, rss = space.least_squares
    total, residual = float(space.geometry.equations.target_squares[0]), float(rss[0])
    if not alpha:
        loadings, rank = space.loadings / math.sqrt(found.weight), space.size - space.first
        return Estimate(float(intercepts[0]), coefs[0], residual, total, residual, rank, loadings)
    kept = 1 / (1 + alpha * space.ridge)
    residual += found.weight * float(np.square(space.start * alpha * space.ridge * kept).sum())
    freedom = float(kept.sum()) - space.first
    return Estimate(*space.parameters(space.start * kept), residual, total, residual, freedom)


def _maximum_likelihood(
    rows: Rows,
    space: Space,
    found: Survey,
    family: Family,
    alpha: float,
    tol: float,
    max_iter: int | None,
) -> Estimate:
    above, below, _ = found.tallies
    level, is_pure = family.null_level(above, below), False
    bend = found.weight
    if not family.has_dispersion:
        is_pure = not (above > 0 and below > 0)
        bend = above * below / found.weight if family.name == "binomial" else above
        bend = 1e-3 * found.weight if is_pure else bend
    if family.name == "binomial" and rows.has_offsets and space.has_intercept and not is_pure:
        level = balance_log_odds(rows, above, below)
    level *= space.has_intercept

    objective = Deviance(rows, space, family, bend, alpha * found.weight * space.ridge)
    outcome, null = minimise(objective, found, level, tol, max_iter)
    point = outcome.point
    value = point.value + float(point.gradient @ outcome.step) / 2 * outcome.converged
    deviance = max(2 * (value - objective.penalty(outcome.z)), 0)
    if (is_pure and space.has_intercept) or null <= bend * (ROUNDING * (1 + abs(level))) ** 2:
        null = 0.0
    freedom: float = math.nan
    loadings = diverging = None
    if isinstance(space, Whitened):
        assert point.hessian is not None
        # Inference rests on the expected curvature, which for the gamma family is constant.
        hessian = np.diag(objective.diagonal(point.z)) if family.has_dispersion else point.hessian
        if alpha:
            units = np.diag(hessian) ** -0.5
            inverse = np.linalg.pinv(hessian * units * units[:, None], hermitian=True)
            lost = float(np.diag(inverse) @ (objective.penalties * units**2))
            freedom = space.size - space.first - lost
        else:
            freedom = space.size - space.first
            loadings, diverging = _loadings(space, hessian, outcome.unbounded * NO_CURVATURE * bend)
    if alpha and is_pure and space.has_intercept:
        diverging = np.arange(1 + len(space.features)) == 0
    fitted = *space.parameters(outcome.z), deviance, null, point.squares
    return Estimate(*fitted, freedom, loadings, diverging, outcome)


def _loadings(space: Whitened, hessian: Floats, least: float) -> tuple[Floats, Flags | None]:
    """A root of the parameters' covariance; and which of them move where curvature is lacking."""
    values, vectors = eigh(hessian, check_finite=False)
    loadings = space.loadings @ vectors
    if not least:
        with np.errstate(divide="ignore", invalid="ignore"):
            return loadings / np.sqrt(values), None
    flat = values <= max(least, values[0])
    diverging = row_norms(loadings[:, flat]) > DIVERGING_PART * row_norms(loadings)
    return loadings[:, ~flat] / np.sqrt(values[~flat]), diverging


def _loglik(
    rows: Rows, found: Survey, family: Family, counted: bool, deviance: float, dispersion: float
) -> float:
    count, constant = found.weight if counted else found.n_obs, float(found.tallies[2])
    if not family.has_dispersion:
        return constant - deviance / 2
    if family.name == "gaussian":
        log_weights = 0.0 if counted else found.sums.log_weights
        log_variance = math.log(2 * math.pi * deviance / count) if deviance else -math.inf
        return (log_weights - count * (log_variance + 1)) / 2
    if not dispersion > 0:
        return math.inf if dispersion == 0 else math.nan

    def shapes(batch: Batch) -> float:
        return shape_terms(
            (np.ones(len(batch)) if batch.weights is None else batch.weights) / dispersion
        )

    if rows.origin.weighted and not counted:
        constant += rows.reduce(shapes, operator.add)
    else:
        constant += count * shape_terms(np.array([1 / dispersion]))
    return constant - deviance / (2 * dispersion)
