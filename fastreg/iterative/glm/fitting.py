"""`fastreg.glm`."""

import math
import operator
import warnings
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from fastreg.data.convergence import ConvergenceWarning
from fastreg.data.options import check_choice, check_count, check_number
from fastreg.data.source import ColumnNames, Missing, Unknown
from fastreg.iterative.convex.batch import Batch
from fastreg.iterative.convex.newton import Outcome, factorise, warn_if_short
from fastreg.iterative.convex.rows import Rows
from fastreg.iterative.convex.setting import Setting
from fastreg.iterative.convex.space import Space
from fastreg.iterative.convex.survey import Survey
from fastreg.iterative.glm.families import FAMILIES, Family, FamilyName, shape_terms
from fastreg.iterative.glm.inference import effective_freedom, loadings, loadings_under_separation
from fastreg.iterative.glm.result import GLMResult
from fastreg.iterative.glm.settled import go_on
from fastreg.iterative.glm.solver import MOST_NEWTON_STEPS, Deviance, balance_log_odds, minimise
from fastreg.iterative.glm.summary import describe_separation
from fastreg.kernels.arrays import Flags, Floats
from fastreg.kernels.turns import takes_turns
from fastreg.linear.ols import WeightType
from fastreg.moments.coding import References

ROUNDING = 1e-14


class SeparationWarning(ConvergenceWarning):
    """Some rows can be predicted perfectly, so some coefficients have no finite estimate."""


class Estimate(NamedTuple):
    space: Space
    parameters: tuple[float, Floats]
    deviance: float
    null_deviance: float
    pearson: float
    df_model: float
    loadings: Floats | None = None
    diverging: Flags | None = None
    outcome: Outcome | None = None


@takes_turns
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
    look = partial(chosen.look, counted)
    for may_sample in (True, False):
        # Where the dispersion is estimated, the standard errors come from the survey.
        is_hasty = may_sample and not chosen.has_dispersion
        trusts_penalty = may_sample and family != "gaussian"
        found = setting.survey(rows, look, is_hasty, trusts_penalty=trusts_penalty)
        with setting.threads(found):
            space = setting.space(found)
            estimate = _estimate(
                rows, space, found, chosen, setting.alpha, tol, max_iter, may_sample
            )
        if estimate is not None:
            break
    assert estimate is not None

    n_obs: float = found.n_obs
    if counted:
        n_obs = int(found.weight) if found.weight.is_integer() else found.weight
    df_resid = n_obs - estimate.df_model - space.first
    dispersion = 1.0
    if chosen.has_dispersion:
        dispersion = estimate.pearson / df_resid if df_resid > 0 else math.nan
    outcome, first_fit = estimate.outcome, estimate.space.first_fit
    fields = setting.fields(rows, found, space, *estimate.parameters)
    unidentified, diverging = np.zeros((2, 1 + fields["coefs"].size), bool)
    if first_fit is not None and not setting.alpha:
        unidentified = first_fit.geometry.unidentified
    if estimate.diverging is not None:
        diverging[: len(estimate.diverging)] = estimate.diverging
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
        unidentified=unidentified,
        diverging=diverging,
        n_iter=1 if outcome is None else outcome.n_iter,
        converged=outcome is None or outcome.converged,
    )
    if fit.separated:
        warnings.warn(describe_separation(fit), SeparationWarning, stacklevel=2)
    elif outcome is not None:
        warn_if_short(outcome, "the GLM", tol)
    return fit


def _least_squares(space: Space, weight: float, alpha: float) -> Estimate:
    assert space.first_fit is not None
    coefs, intercepts, rss = space.first_fit.solution
    total, residual = float(space.first_fit.equations.target_squares[0]), float(rss[0])
    penalties = alpha * weight * space.ridge
    factor = factorise(space.even_hessian(weight, penalties))
    if not alpha:
        exact, rank = (float(intercepts[0]), coefs[0]), space.size - space.first
        return Estimate(space, exact, residual, total, residual, rank, loadings(space, factor))
    z = factor.solve(weight * (space.gram @ space.start))
    residual += weight * float((z - space.start) @ space.gram @ (z - space.start))
    freedom = effective_freedom(space, factor, penalties, weight)
    return Estimate(space, space.parameters(z), residual, total, residual, freedom)


def _estimate(
    rows: Rows,
    space: Space,
    found: Survey,
    family: Family,
    alpha: float,
    tol: float,
    max_iter: int | None,
    may_sample: bool,
) -> Estimate | None:
    """None if a short cut failed."""
    if family.name == "gaussian" and space.first_fit is not None:
        return _least_squares(space, found.weight, alpha)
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

    strength = alpha * found.weight
    objective = Deviance(rows, space, family, bend, strength * space.ridge)
    if (minimum := minimise(objective, found, level, tol, max_iter, may_sample)) is None:
        return None
    outcome, null = minimum
    if (is_pure and space.has_intercept) or null <= bend * (ROUNDING * (1 + abs(level))) ** 2:
        null = 0.0
    most = max_iter or MOST_NEWTON_STEPS
    objective, outcome = go_on(objective, outcome, strength, level, null, tol, most)
    space, point, z, penalties = objective.space, outcome.point, outcome.z, objective.penalties
    value = point.value + float(point.gradient @ outcome.step) / 2 * outcome.converged
    deviance = max(2 * value - float(penalties @ (z * z)), 0)

    freedom: float = math.nan
    root = diverging = None
    if (factor := outcome.factor) is not None:
        if family.has_dispersion:
            # Inference rests on the expected curvature, which for the gamma family is constant.
            factor = factorise(objective.even_hessian())
        freedom = space.size - space.first
        if alpha:
            freedom = effective_freedom(space, factor, penalties, objective.bend)
        elif outcome.unbounded:
            assert point.hessian is not None
            root, diverging = loadings_under_separation(space, point.hessian, objective.bend)
        else:
            root = loadings(space, factor)
    if alpha and is_pure and space.has_intercept:
        diverging = np.ones(1, bool)
    fitted = space, space.parameters(z), deviance, null, point.squares
    return Estimate(*fitted, freedom, root, diverging, outcome)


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
