"""Refits a least-squares polynomial whose terms are collinear, where that can be cured."""

import math
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from operator import add
from typing import NoReturn

import numpy as np

from fastreg.basis.expansion import ExpandedRows, numeric_names
from fastreg.basis.polynomial import LARGEST_TERM, Powers
from fastreg.basis.rows import ROWS_AT_ONCE, Rows, cut_rows, numeric_table, used_values
from fastreg.data.inputs import whole
from fastreg.data.source import Source
from fastreg.kernels.arrays import Flags, Floats
from fastreg.kernels.packer import read_block
from fastreg.kernels.table import Table
from fastreg.linear.ols import ols
from fastreg.linear.ols_result import OLSResult
from fastreg.selection.polynomial.degrees import Nested
from fastreg.selection.polynomial.ordinary import of_least_plain_norm

# How far above the least the residual sum of the predictions may lie, as shares of it and of y's.
EXCESS, ROUNDING = 1e-4, 1e-12
TEMPERED = (
    "Some rows lie so far out that they were weighed down. The fit still passes through them, but "
    "its intervals there are too wide, and it has no measures of influence."
)


def _growth(powers: Powers, x: Floats) -> Floats:
    """About the factor by which each value's terms grow with every degree."""
    assert powers.centres is not None and powers.radii is not None
    return 2 * np.abs(x - powers.centres) / powers.radii


class _Tempered(Powers):
    """Weighs a row down until its terms are no larger than `LARGEST_TERM`.

    That can only lower the residual sum. If the row's leverage is still one, it changes nothing.
    """

    def parts(self, source: Source) -> Iterator[Source]:
        n_rows = source.table.n_rows
        for start in range(0, max(n_rows, 1), ROWS_AT_ONCE):
            part = cut_rows(source, start, min(start + ROWS_AT_ONCE, n_rows))
            x = read_block(numeric_table(part, self.schema), 0, part.table.n_rows)[:, 1:]
            growth = np.fmax.reduce(_growth(self, x), axis=1)
            excess = np.fmax(growth / LARGEST_TERM ** (1 / self.degree), 1)
            weights = np.maximum(excess ** (-2.0 * self.degree), 1e-300)
            weights *= 1 if part.weights is None else whole(part.weights)
            panels = part.features, part.targets, weights
            yield self.expand(Source(part.schema, len(x), *panels, part.drops_missing, part.spare))


def _swamping(powers: Powers, fit: OLSResult) -> Flags:
    """The coefficients whose terms seem collinear, and are so large that this may be rounding."""
    assert fit.geometry is not None
    norms = fit.geometry.equations.norms[: fit.coefs.shape[1]]
    is_large = norms > LARGEST_TERM * math.sqrt(fit.geometry.weight / fit.n_obs)
    return is_large & fit.geometry.factor.null.any(axis=0) & (powers.centres is not None)


def _highest_seen(powers: Powers, fit: OLSResult, doubtful: Flags | None = None) -> tuple[int, ...]:
    """For each input, how many of its own powers the rows tell apart: its values, less one."""
    assert fit.geometry is not None
    equations, own = fit.geometry.equations, [list[int]() for _ in powers.highest]
    for at, term in enumerate(powers.terms, equations.n_features - len(powers.names)):
        if len(term) == 1:
            own[term[0][0]].append(at)
    null = fit.geometry.factor.null
    return tuple(
        len(equations.select(np.array(each)).factor.root)
        if null[:, each].any() and (doubtful is None or not doubtful[each].any())
        else len(each)
        for each in own
    )


def _without_repeats(
    powers: Powers, fit: OLSResult, rows: Rows, highest: tuple[int, ...]
) -> tuple[Powers, OLSResult]:
    """Without the powers that repeat lower ones, as the square of a 0/1 column does."""
    if min(powers.degree, max(powers.highest)) < 2:
        return powers, fit
    fewer = powers.limited_to(highest)
    if len(fewer.names) in (0, len(powers.names)) or not (fit.training or rows.rereadable):
        return powers, fit
    if fit.training:
        summary, kept = fit.training, set(fewer.terms)
        terms = [at for at, term in enumerate(powers.terms) if term in kept]
        nested = Nested(summary.schema, summary.weighted, rows.drops_missing)
        refit = ols(nested.moments([summary.sums], terms))
    else:
        refit = ols(ExpandedRows(rows, fewer))
    lost = [
        f"{name}^{power + 1}" if power else name
        for name, power, before in zip(
            numeric_names(powers.schema), highest, powers.highest, strict=True
        )
        if power < min(before, powers.degree)
    ]
    note = f"Left out with their multiples, as lower powers explain them: {', '.join(lost)}."
    return fewer, replace(refit, notes=(*fit.notes, note))


def _squared_errors(fit: OLSResult, part: Source, _: int) -> Floats:
    n_rows = part.table.n_rows
    y = read_block(Table(n_rows, part.targets), 0, n_rows)[:, 1:]
    weights = np.ones(n_rows) if part.weights is None else whole(part.weights)
    errors = (y - fit.predict(part).reshape(y.shape))[weights > 0]
    is_complete = ~np.isnan(errors).any(axis=1)
    with np.errstate(over="ignore"):
        return weights[weights > 0][is_complete] @ np.square(errors[is_complete])


def _farthest(powers: Powers, source: Source, first_row: int) -> tuple[float, int, int, float]:
    """The growth, row, input and value of the cell that lies farthest out."""
    found = 0.0, 0, 0, 0.0
    for start in range(0, source.table.n_rows, ROWS_AT_ONCE):
        numbers = np.arange(start, min(start + ROWS_AT_ONCE, source.table.n_rows))
        x, numbers = used_values(source, powers.schema, numbers)
        if x.size:
            growth = _growth(powers, x)
            i, j = divmod(int(growth.argmax()), x.shape[1])
            found = max(found, (growth[i, j], first_row + int(numbers[i]), j, x[i, j]))
    return found


def _refuse(powers: Powers, rows: Rows) -> NoReturn:
    _, row, column, value = rows.reduce(partial(_farthest, powers), max)
    raise ValueError(
        f"column {numeric_names(powers.schema)[column]!r} of X has {value:g} in row {row}, so far "
        f"from the others that a polynomial of degree {powers.degree} is lost in rounding; drop "
        "such rows, transform the column, lower the degree or fit a spline"
    )


def _unswamped(powers: Powers, fit: OLSResult, rows: Rows) -> tuple[Powers, OLSResult]:
    """A fit whose own predictions are found to reach the least residual sum."""
    rows.check_rereadable(f"degree {powers.degree} with some rows this far from the others")
    tempered = ols(ExpandedRows(rows, _Tempered(**vars(powers))))
    fewer, fit = _without_repeats(powers, fit, rows, _highest_seen(powers, tempered))
    if fewer is not powers:
        return cured(fewer, fit, rows)
    as_given = ("total_squares", "weight_type", "log_weights")
    tempered = replace(tempered, **{name: getattr(fit, name) for name in as_given})
    tempered = replace(tempered, notes=(*fit.notes, TEMPERED))
    rank = max(fit.rank or 0, tempered.rank or 0)
    for each in (of_least_plain_norm(one, powers) for one in (fit, tempered) if one.rank == rank):
        reached = ExpandedRows(rows, powers).reduce(partial(_squared_errors, each), add)
        allowed = EXCESS * each.residual_squares + ROUNDING * each.total_squares
        if (np.abs(reached - each.residual_squares) <= allowed).all():
            return powers, each
    _refuse(powers, rows)


def cured(powers: Powers, fit: OLSResult, rows: Rows) -> tuple[Powers, OLSResult]:
    """The terms and fit to report. Aliases that remain get the least ordinary coefficients."""
    if fit.geometry is None or fit.rank == fit.coefs.shape[1]:
        return powers, fit
    highest = _highest_seen(powers, fit, _swamping(powers, fit))
    powers, fit = _without_repeats(powers, fit, rows, highest)
    if _swamping(powers, fit).any():
        return _unswamped(powers, fit, rows)
    return powers, fit if powers.centres is None else of_least_plain_norm(fit, powers)
