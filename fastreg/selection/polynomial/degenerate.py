"""Refits a least-squares polynomial whose terms are collinear, where that can be cured."""

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from fastreg.basis.expansion import ExpandedRows, numeric_names
from fastreg.basis.polynomial import Powers
from fastreg.basis.rows import ROWS_AT_ONCE, Rows, cut_rows, numeric_table
from fastreg.data.inputs import whole
from fastreg.data.source import Source
from fastreg.kernels.packer import read_block
from fastreg.linear.ols import ols
from fastreg.linear.ols_result import OLSResult
from fastreg.selection.polynomial.degrees import Nested
from fastreg.selection.polynomial.ordinary import of_least_plain_norm

# Beside terms much larger than this, those of the other rows pass for rounding.
LARGEST_TERM = 1e10
TEMPERED = (
    "Some rows lie so far out that they were weighed down, lest their powers swamp the rest. The "
    "terms cancel at those rows, so predictions there are not reliable."
)


class _Tempered(Powers):
    """Weighs a row down until its terms are no larger than `LARGEST_TERM`.

    Its leverage is still one to many digits, so the fit to the other rows is the exact one.
    """

    def parts(self, source: Source) -> Iterator[Source]:
        assert self.centres is not None and self.radii is not None
        n_rows = source.table.n_rows
        for start in range(0, max(n_rows, 1), ROWS_AT_ONCE):
            part = cut_rows(source, start, min(start + ROWS_AT_ONCE, n_rows))
            x = read_block(numeric_table(part, self.schema), 0, part.table.n_rows)[:, 1:]
            growth = np.fmax.reduce(2 * np.abs(x - self.centres) / self.radii, axis=1)
            excess = np.fmax(growth / LARGEST_TERM ** (1 / self.degree), 1)
            weights = np.maximum(excess ** (-2.0 * self.degree), 1e-300)
            weights *= 1 if part.weights is None else whole(part.weights)
            panels = part.features, part.targets, weights
            yield self.expand(Source(part.schema, len(x), *panels, part.drops_missing, part.spare))


def _is_swamped(powers: Powers, fit: OLSResult) -> bool:
    assert fit.geometry is not None
    largest = fit.geometry.equations.norms[: fit.coefs.shape[1]].max()
    limit = LARGEST_TERM * math.sqrt(fit.geometry.weight / fit.n_obs)
    return powers.centres is not None and bool(largest > limit)


def _highest_seen(powers: Powers, fit: OLSResult) -> tuple[int, ...]:
    """For each input, how many of its own powers the rows tell apart: its values, less one."""
    assert fit.geometry is not None
    equations, own = fit.geometry.equations, [list[int]() for _ in powers.highest]
    for at, term in enumerate(powers.terms, equations.n_features - len(powers.names)):
        if len(term) == 1:
            own[term[0][0]].append(at)
    null = fit.geometry.factor.null
    return tuple(
        len(equations.select(np.array(each)).factor.root) if null[:, each].any() else len(each)
        for each in own
    )


def _without_repeats(powers: Powers, fit: OLSResult, rows: Rows) -> tuple[Powers, OLSResult]:
    """Without the powers that repeat lower ones, as the square of a 0/1 column does."""
    fewer = powers.limited_to(_highest_seen(powers, fit))
    if len(fewer.names) in (0, len(powers.names)) or not (fit.training or rows.rereadable):
        return powers, fit
    if fit.training:
        schema, sums, weighted = fit.training
        kept = set(fewer.terms)
        terms = [at for at, term in enumerate(powers.terms) if term in kept]
        refit = ols(Nested(schema, weighted, rows.drops_missing).moments([sums], terms))
    else:
        refit = ols(ExpandedRows(rows, fewer))
    lost = [
        f"{name}^{power + 1}" if power else name
        for name, power in zip(numeric_names(powers.schema), fewer.highest, strict=True)
        if power < powers.degree
    ]
    note = f"Left out with their multiples, as lower powers explain them: {', '.join(lost)}."
    return fewer, replace(refit, notes=(*fit.notes, note))


def cured(powers: Powers, first: OLSResult, rows: Rows) -> tuple[Powers, OLSResult]:
    """The terms and fit to report. Aliases that remain get the least ordinary coefficients."""
    if first.geometry is None or first.rank == first.coefs.shape[1]:
        return powers, first
    fit, used, is_swamped = first, powers, _is_swamped(powers, first)
    if is_swamped:
        rows.check_rereadable(f"degree {powers.degree} with some rows this far from the others")
        used = _Tempered(**vars(powers))
        fit = replace(ols(ExpandedRows(rows, used)), notes=(*first.notes, TEMPERED))
    if min(powers.degree, *powers.highest) > 1:
        used, fit = _without_repeats(used, fit, rows)
        powers = Powers(**vars(used))
    if is_swamped:
        as_given = ("total_squares", "weight_type", "log_weights")
        fit = replace(fit, **{name: getattr(first, name) for name in as_given})
    return powers, fit if powers.centres is None else of_least_plain_norm(fit, powers)
