"""What the summary of an additive model says."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np

from fastreg.linear.summary import Section, Summary, number, quantity

if TYPE_CHECKING:
    from fastreg.smooth.splines.result import SplineFit

# A term that uses this share of its functions is limited by their number, not by its penalty.
CRAMPED = 0.85


def summarise_terms(fit: "SplineFit") -> Summary:
    from scipy.special import fdtrc

    smooths = [term for term in fit.terms if term.kind == "smooth"]
    evidence, ranks = np.reshape([term.evidence() for term in smooths], (-1, 2)).T
    errors, blank = fit.sigma * fit.unit_errors, np.full(len(smooths), np.nan)
    with np.errstate(divide="ignore", invalid="ignore"):
        statistics = np.r_[(fit.parameters / errors) ** 2, evidence / ranks / fit.sigma**2]
    statistics *= 1 if fit.total_squares else np.nan
    ones = np.ones(len(errors))
    columns = {
        "coef": ("coef", np.r_[fit.parameters, blank]),
        "stderr": ("std err", np.r_[errors, blank]),
        "edf": ("edf", np.r_[ones * np.nan, [term.edf for term in smooths]]),
        "F": ("F", statistics),
        "pvalue": ("p", fdtrc(np.r_[ones, ranks], fit.df_resid, statistics)),
    }
    target = fit.reader.coding.schema.target_labels[0]
    freedom = f"{quantity(fit.df_resid)} degrees of freedom"
    section = Section(
        target,
        f"Penalised splines for {target}, by {fit.method.upper()}: {quantity(fit.n_obs)} rows",
        ("(intercept)", *fit.names, *(f"s({term.name})" for term in smooths)),
        columns,
        [
            ("R-squared", f"{number(fit.r2, 4)} (adjusted {number(fit.r2_adj, 4)})"),
            ("Residual std error", f"{number(fit.sigma)} on {freedom}"),
            ("GCV", number(fit.gcv)),
        ],
    )
    return Summary([section], list(_notes(fit)))


def _notes(fit: "SplineFit") -> Iterator[str]:
    coding = fit.reader.coding
    if fit.n_dropped:
        yield f"Rows dropped for a missing value: {fit.n_dropped:,}."
    if coding.references:
        names, starts = coding.schema.feature_names, coding.schema.starts
        levels = (names[starts[index] + level] for index, level in coding.references.items())
        yield f"Reference levels: {', '.join(levels)}."
    if aliased := [term.name for term in fit.terms if term.is_aliased]:
        yield f"Collinear or constant, so not identified: {', '.join(aliased)}."
    for term in fit.terms:
        if term.knots is not None and term.edf > max(CRAMPED * (len(term.knots) - 1), 8):
            yield f"s({term.name}) uses nearly all its {len(term.knots)} knots; raise n_basis."
