"""A polynomial's sums from its distinct monomials, where that is accurate.

Many cross-products of a polynomial's terms are equal: ab times cd is ac times bd. Summing each once
takes half the work at degree 2, and less at degree 3. The columns are centred before they are
multiplied, so the sums are well conditioned however far the data lie from zero.
"""

from functools import lru_cache
from itertools import combinations_with_replacement
from typing import NamedTuple

import numpy as np

from fastreg.basis.polynomial import Powers
from fastreg.basis.rows import numeric_table
from fastreg.data.passes import map_rows, reading_work
from fastreg.data.source import Source
from fastreg.kernels.arrays import Floats, Integers
from fastreg.kernels.basis.monomials import LEFT_STEP, ChosenProducts, combine_rows
from fastreg.kernels.packer import sample_shift
from fastreg.kernels.sums import first_out_of_range
from fastreg.kernels.table import Table
from fastreg.moments.accumulate import Plan, is_plainly_sound
from fastreg.moments.moments import Moments
from fastreg.moments.sums import Sums

# Higher powers are too alike for double precision; fewer or more terms gain nothing.
DEGREES = (2, 3)
FEWEST_TERMS, MOST_TERMS = 15, 500
LEAST_WORK = 5e7
PILOT_SHARE = 64
TILE_WIDTH = 6


class Groups(NamedTuple):
    """The arguments of `ChosenProducts`, and where its result holds each cross-product."""

    columns: Integers
    sizes: Integers
    places: Integers


def _n_products(group: tuple[Integers, Integers]) -> int:
    return (len(group[0]) + -len(group[0]) % LEFT_STEP) * len(group[1])


@lru_cache(maxsize=4)
def _groups(n_inputs: int, degree: int, n_targets: int) -> Groups:
    """Each monomial is made once: as its lower factors times its higher ones. Factor 0 is one."""
    terms = np.array(list(combinations_with_replacement(range(n_inputs + 1), degree)))
    lead, digits = len(terms), (n_inputs + 1) ** np.arange(degree)[::-1]
    targets = np.arange(lead, lead + n_targets)
    # The last few terms go together, up to the last stretch: a narrow group would wait for memory.
    joint = terms[-1 - TILE_WIDTH, 0] + 1
    lowest, highest = np.minimum(terms[:, 0], joint), terms[:, -1]
    groups = [
        (np.r_[np.flatnonzero(highest <= k), targets], np.flatnonzero(lowest == k))
        for k in range(joint + 1)
    ]
    groups += [(np.flatnonzero(highest > joint), np.flatnonzero(terms[:, 0] > joint))]
    groups += [(target, target) for target in targets[:, None]]
    groups = [min(group, group[::-1], key=_n_products) for group in groups if len(group[1])]
    groups = [(np.pad(left, (0, -len(left) % LEFT_STEP), "edge"), right) for left, right in groups]
    where, done = np.zeros((lead + n_targets,) * 2, np.int64), 0
    for left, right in groups:
        count = len(left) * len(right)
        where[np.ix_(left, right)] = np.arange(done, done + count).reshape(len(right), -1).T
        where[np.ix_(right, left)] = where[np.ix_(left, right)].T
        done += count
    factors = np.sort(np.concatenate(np.broadcast_arrays(terms[:, None], terms), axis=2))
    lower, higher = (
        np.searchsorted(terms @ digits, half @ digits) for half in np.split(factors, 2, 2)
    )
    places = where.copy()
    places[:lead, :lead] = where[lower, higher]
    columns = np.concatenate([part for group in groups for part in group])
    return Groups(columns, np.array([list(map(len, group)) for group in groups]), places)


def _as_sums(shift: Floats, pairs: Floats, lead: int, tallies: Floats) -> Sums:
    """From a whole symmetric matrix of high and low parts."""
    products = np.zeros((2, len(shift), lead + 1))
    products[:, :, :lead] = np.tril(pairs[:, :, :lead])
    products[:, lead:, lead] = np.diagonal(pairs, axis1=1, axis2=2)[:, lead:]
    return Sums(shift, products, int(tallies[0]), int(tallies[1]), float(tallies[2]))


def summarise_monomials(powers: Powers, source: Source) -> Moments | None:
    """The summary of the expanded rows; None if the general pass is the better or safer one."""
    lead, n_rows, n_targets = 1 + len(powers.names), source.table.n_rows, source.schema.n_targets
    if (
        powers.degree not in DEGREES
        or min(powers.highest) < powers.degree
        or source.table.n_sparse
        or not FEWEST_TERMS <= lead <= MOST_TERMS
        or n_rows * lead * (lead / 2 + n_targets) < LEAST_WORK
        or n_rows < 4 * PILOT_SHARE * lead
    ):
        return None
    inputs = numeric_table(source, powers.schema)
    origin = sample_shift(inputs, False)[1:]
    terms = powers.about(inputs, source, origin)
    table = Table(n_rows, [terms], source.targets, source.weights, source.table.drop_missing)
    shift = sample_shift(table, False)
    shift[:lead] = 0
    groups = _groups(len(powers.highest), powers.degree, n_targets)

    def new_products() -> ChosenProducts:
        return ChosenProducts(table, shift, groups.columns, groups.sizes)

    def pairs_if_sound(found: Floats) -> Floats | None:
        pairs = np.stack([found[groups.places], np.zeros(groups.places.shape)])
        sums = _as_sums(shift, pairs, lead, found[-3:])
        is_sound = first_out_of_range(sums.products) < 0 and is_plainly_sound(sums, Plan(shift))
        return pairs if is_sound else None

    n_pilot = max(n_rows // (4 * PILOT_SHARE), 4 * lead)
    (pilot := new_products()).add(0, n_pilot)
    if pairs_if_sound(found := pilot.totals()) is None:
        return None
    for lane in map_rows(
        n_rows - n_pilot,
        reading_work(table) + len(found),
        new_products,
        lambda products, start, stop: products.add(start + n_pilot, stop + n_pilot),
        repeatable=True,
    ):
        found += lane.totals()
    if (pairs := pairs_if_sound(found)) is None:
        return None

    # Each term is its value at the origin, which becomes its shift, plus centred monomials.
    rows, columns, factors = powers.from_powers_about(origin).coordinates()
    is_shift = (columns == 0) & (rows > 0)
    shift[rows[is_shift]], factors[is_shift] = factors[is_shift], 0
    pairs = combine_rows(rows, columns, factors, pairs).swapaxes(1, 2)
    pairs = combine_rows(rows, columns, factors, np.ascontiguousarray(pairs))
    sums = _as_sums(shift, pairs, lead, found[-3:])
    if first_out_of_range(sums.products) >= 0:
        return None
    return Moments.of_sums(powers.expand(source).schema, [sums], table.weighted, table.drop_missing)
