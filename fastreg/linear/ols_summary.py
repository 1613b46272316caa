"""What the summary of a linear fit says."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from fastreg.kernels.arrays import Floats
from fastreg.linear.summary import Section, Summary, number, probability, quantity

if TYPE_CHECKING:
    from fastreg.linear.fit import LinearFit
    from fastreg.linear.ols_result import OLSResult

MOST_NAMES_LISTED = 12


def coefficient_columns(
    fit: Any, level: float, statistic: str = "t"
) -> dict[str, tuple[str, Floats]]:
    """For any fit with the `parameter` arrays of an `OLSResult`."""
    limits, tail = fit.parameter_intervals(level), 50 * (1 - level)
    return {
        "coef": ("coef", fit.parameters),
        "stderr": ("std err", fit.parameter_errors),
        statistic: (statistic, fit.parameter_tvalues),
        "pvalue": ("p", fit.parameter_pvalues),
        "lower": (f"{tail:.4g}%", limits[..., 0]),
        "upper": (f"{100 - tail:.4g}%", limits[..., 1]),
    }


def _sections(
    fit: "LinearFit",
    method: str,
    columns: dict[str, tuple[str, Floats]],
    facts: Callable[[int], Iterable[tuple[str, str]]],
    first: int = 0,
) -> list[Section]:
    """`columns` hold a row of `[intercept, coef]` for each target, shown from `first` on."""
    return [
        Section(
            name,
            f"{method} for {name}: {quantity(fit.n_obs)} rows",
            ("(intercept)", *fit.names)[first:],
            {key: (heading, values[target, first:]) for key, (heading, values) in columns.items()},
            list(facts(target)),
        )
        for target, name in enumerate(fit.reader.coding.schema.target_labels)
    ]


def summarise_fit(fit: "LinearFit", method: str) -> Summary:
    """For a fit without standard errors."""
    columns = {"coef": ("coef", np.column_stack([fit.intercepts, fit.coefs]))}
    notes = [*data_notes(fit, None), *penalty_notes(fit)]
    return Summary(_sections(fit, method, columns, fit._facts), notes)


def summarise_ols(fit: "OLSResult", level: float) -> Summary:
    method = "Weighted least squares" if fit.weight_type else "Least squares"
    columns, facts = coefficient_columns(fit, level), partial(_statistics, fit)
    return Summary(_sections(fit, method, columns, facts, not fit.has_intercept), list(_notes(fit)))


def _statistics(fit: "OLSResult", target: int) -> Iterator[tuple[str, str]]:
    def value(name: str) -> float:
        return float(np.ravel(getattr(fit, name))[target])

    about = "" if fit.has_intercept else " about zero"
    yield f"R-squared{about}", f"{number(value('r2'), 4)} (adjusted {number(value('r2_adj'), 4)})"
    yield (
        "Residual std error",
        f"{number(value('sigma'))} on {quantity(fit.df_resid)} degrees of freedom",
    )
    if fit.geometry is not None:
        freedom = f"{fit.df_model:,} and {quantity(fit.df_inference)}"
        pvalue = probability(value("f_pvalue"))
        yield "F", f"{number(value('fvalue'), 4)} on {freedom} (p {pvalue})"
    criteria = f"AIC {number(value('aic'), 6)}, BIC {number(value('bic'), 6)}"
    yield "Log-likelihood", f"{number(value('loglik'), 6)} ({criteria})"
    if fit.geometry is not None:
        yield "Condition number", number(fit.condition_number, 3)


def listed(names: list[str] | tuple[str, ...]) -> str:
    more = len(names) - MOST_NAMES_LISTED
    return ", ".join(names[:MOST_NAMES_LISTED]) + (f" and {more:,} more" if more > 0 else "")


def alias_note(names: tuple[str, ...]) -> str:
    return (
        f"Collinear or constant, so not identified: {listed(names)}. Their coefficients are those "
        "of least norm."
    )


def data_notes(fit: "LinearFit", weight_type: str | None) -> Iterator[str]:
    coding = fit.reader.coding
    if fit.n_dropped:
        yield f"Rows dropped for a missing value: {fit.n_dropped:,}."
    if coding.references:
        names, starts = coding.schema.feature_names, coding.schema.starts
        levels = [names[starts[index] + level] for index, level in coding.references.items()]
        yield f"Reference levels: {listed(levels)}."
    if weight_type:
        yield f"Weights are {'frequencies' if weight_type == 'frequency' else 'precisions'}."


def penalty_notes(fit: "LinearFit") -> Iterator[str]:
    if fit.reader.coding.shares and not fit.reader.coding.references:
        yield (
            "No reference levels: under a penalty every level has its own coefficient, so read the "
            "differences between a category's levels."
        )


def _notes(fit: "OLSResult") -> Iterator[str]:
    yield from data_notes(fit, fit.weight_type)
    if fit.robust is not None:
        count = fit.robust.n_clusters
        yield f"Standard errors are {f'clustered in {count:,} groups' if count else fit.cov_type}."
        if len(fit.robust.undefined):
            yield "They are undefined for terms that depend on a row of leverage 1."
    if fit.df_resid <= 0:
        yield "No degrees of freedom are left to estimate errors."
    elif fit.geometry is None:
        yield f"No standard errors: {fit.no_inference}."
    if fit.geometry is not None and fit.aliased:
        yield alias_note(fit.aliased)
    yield from fit.notes
