"""The text of a fitted GLM's summary."""

import math
from collections.abc import Iterator
from typing import TYPE_CHECKING

from fastreg.iterative.glm.families import FAMILIES
from fastreg.linear.ols_summary import (
    alias_note,
    coefficient_columns,
    data_notes,
    listed,
    penalty_notes,
)
from fastreg.linear.summary import Section, Summary, number, probability, quantity

if TYPE_CHECKING:
    from fastreg.iterative.glm.result import GLMResult

PENALISED = "normal theory does not apply under a penalty"


def summary_of(fit: "GLMResult", level: float) -> Summary:
    first, family = int(not fit.has_intercept), FAMILIES[fit.family]
    target = fit.reader.coding.schema.target_labels[0]
    columns = coefficient_columns(fit, level, "t" if family.has_dispersion else "z")
    shown = ["coef"] if fit.alpha else list(columns)
    section = Section(
        target,
        f"{family.name.capitalize()} GLM, {family.link} link, for {target}: "
        f"{quantity(fit.n_obs)} rows",
        ("(intercept)", *fit.names)[first:],
        {key: (columns[key][0], columns[key][1][0, first:]) for key in shown},
        list(_statistics(fit)),
    )
    return Summary([section], list(_notes(fit)))


def _statistics(fit: "GLMResult") -> Iterator[tuple[str, str]]:
    freedom = "" if math.isnan(fit.df_resid) else f" on {quantity(fit.df_resid)} degrees of freedom"
    yield "Deviance", number(fit.deviance, 6) + freedom
    test = "" if math.isnan(fit.model_pvalue) else f", p {probability(fit.model_pvalue)}"
    yield "Null deviance", f"{number(fit.null_deviance, 6)} (explained {number(fit.d2, 4)}{test})"
    if FAMILIES[fit.family].has_dispersion:
        yield "Dispersion", number(fit.dispersion)
    else:
        ratio = fit.pearson_chi2 / fit.df_resid if fit.df_resid > 0 else math.nan
        yield "Dispersion", f"1 (Pearson's estimate {number(ratio, 4)})"
    criteria = f"AIC {number(fit.aic, 6)}, BIC {number(fit.bic, 6)}"
    yield "Log-likelihood", f"{number(fit.loglik, 6)} ({criteria})"
    if fit.alpha:
        yield "Alpha", number(fit.alpha)


def describe_separation(fit: "GLMResult") -> str:
    remedy = "y has only one value" if fit.alpha else "a penalty, alpha > 0, gives finite ones"
    return (
        f"Perfect separation: some rows are predicted exactly as {listed(fit.separated)} grow "
        f"without bound. These estimates are arbitrary and have no standard errors; {remedy}."
    )


def _notes(fit: "GLMResult") -> Iterator[str]:
    yield from data_notes(fit, fit.weight_type)
    if fit.offset is not None:
        yield f"Offset: {fit.offset}."
    if fit.alpha:
        yield from penalty_notes(fit)
        yield f"No standard errors: {PENALISED}."
    elif math.isnan(fit.dispersion):
        yield "No degrees of freedom are left to estimate errors."
    if fit.aliased:
        yield alias_note(fit.aliased)
    if fit.separated:
        yield describe_separation(fit)
    elif not fit.converged:
        yield f"The fit had not converged after {fit.n_iter:,} iterations."
