"""Polynomials with interactions, as plain powers or as products of Chebyshev's polynomials."""

import math
from collections import Counter
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import combinations, combinations_with_replacement, product
from typing import Any, NamedTuple

import numpy as np

from fastreg.basis.expansion import Basis, Expansion, check_size, numeric_names
from fastreg.basis.rows import Rows, quick_sample
from fastreg.data.options import check_count, check_flag
from fastreg.data.source import Source
from fastreg.kernels.arrays import Floats, Integers
from fastreg.kernels.basis.expansions import PowerColumns
from fastreg.kernels.table import Derived, Table

HIGHEST_DEGREE = 100
SAMPLE_ROWS = 512
# On an interval that a two-valued column spans exactly, its second polynomial would be constant
# but for rounding, which a solver would take for signal.
LOPSIDEDNESS = 0.04


def count_terms(n_inputs: int, degree: int, interaction_only: bool) -> int:
    """Without the constant."""
    if interaction_only:
        return sum(math.comb(n_inputs, size) for size in range(1, degree + 1))
    return math.comb(n_inputs + degree, degree) - 1


class Terms(NamedTuple):
    """Each term as (input, power) pairs, by rising degree; and how `PowerColumns` makes it."""

    factors: list[tuple[tuple[int, int], ...]]
    recipe: Integers


@lru_cache(maxsize=4)
def list_terms(n_inputs: int, degree: int, interaction_only: bool) -> Terms:
    choose = combinations if interaction_only else combinations_with_replacement
    terms = [term for size in range(1, degree + 1) for term in choose(range(n_inputs), size)]
    place = {term: index for index, term in enumerate([(), *terms], -1)}
    recipe = []
    for term in terms:
        run = term.count(term[0])
        if run == len(term):
            recipe.append((term[0], run, place[term[:-1]], place[term[:-2]]))
        else:
            recipe.append((0, 0, place[term[:run]], place[term[run:]]))
    factors = [tuple(Counter(term).items()) for term in terms]
    return Terms(factors, np.array(recipe, np.int64).reshape(-1, 4))


@lru_cache(maxsize=4)
def _divisors(n_inputs: int, degree: int, interaction_only: bool) -> tuple[Integers, Integers]:
    """Each (term, divisor), counting the constant; and their (input, power, divisor's power)s."""
    terms = [(), *list_terms(n_inputs, degree, interaction_only).factors]
    place = {term: index for index, term in enumerate(terms)}
    pairs, powers = [], []
    for index, term in enumerate(terms):
        padding = [(0, 0, 0)] * (max(1, min(n_inputs, degree)) - len(term))
        for lower in product(*([(j, top, p) for p in range(top + 1)] for j, top in term)):
            pairs.append((index, place[tuple((j, p) for j, _, p in lower if p)]))
            powers.append([*lower, *padding])
    return np.array(pairs).T, np.array(powers).transpose(2, 0, 1)


@dataclass(frozen=True, eq=False, kw_only=True)
class Powers(Expansion):
    """With `centres` and `radii`, Chebyshev's polynomials on those intervals stand for powers."""

    n_inputs: int
    degree: int
    interaction_only: bool
    centres: Floats | None = None
    radii: Floats | None = None

    @property
    def _shape(self) -> tuple[int, int, bool]:
        return self.n_inputs, self.degree, self.interaction_only

    def columns(self, inputs: Table, origin: Source) -> Derived:
        recipe = list_terms(*self._shape).recipe
        return PowerColumns(inputs, origin, recipe, self.centres, self.radii)

    def about(self, inputs: Table, origin: Source, point: Floats) -> Derived:
        """Plain powers of the distances from a point."""
        return PowerColumns(inputs, origin, list_terms(*self._shape).recipe, point, None)

    def up_to(self, degree: int) -> "Powers":
        n_terms = count_terms(self.n_inputs, degree, self.interaction_only)
        return replace(self if degree else self.plain(), degree=degree, names=self.names[:n_terms])

    def plain(self) -> "Powers":
        return replace(self, centres=None, radii=None)

    def orthogonal(self, source: Source) -> "Powers":
        """The same space in a better basis, on intervals that hold the bulk of these rows.

        Outliers stay outside, where the polynomials grow like powers, so the bulk keeps its digits.
        """
        values = np.sort(quick_sample(source, SAMPLE_ROWS), axis=0)
        if not len(values):
            return self
        quarter = len(values) // 4
        least, lower, upper, greatest = values[[0, quarter, -1 - quarter, -1]]
        with np.errstate(over="ignore"):
            reach = np.where(upper > lower, upper - lower, np.inf)
            low, high = np.maximum(least, lower - reach), np.minimum(greatest, upper + reach)
        return self.on_intervals(low, high)

    def on_intervals(self, low: Floats, high: Floats) -> "Powers":
        reach = high / 2 - low / 2
        radii = np.where(reach > 0, reach, np.abs(high) + (high == 0))
        centres = low + reach * (1 + LOPSIDEDNESS)
        return replace(self, centres=centres, radii=radii * (1 + LOPSIDEDNESS))

    def change_of_basis(self, to_powers: bool) -> Any:
        """A sparse matrix whose rows make `[1, terms]` from `[1, powers]`, or the reverse."""
        assert self.centres is not None and self.radii is not None
        size = self.degree + 1
        centres, radii = self.centres[:, None], self.radii[:, None]
        # tables[j, p] is input j's function of degree p, in terms of the other kind.
        tables = np.zeros((self.n_inputs, size, size + 1))
        tables[:, 0, 0] = 1
        for p in range(1, size):
            last = tables[:, p - 1]
            raised = np.roll(last, 1, axis=1)
            if to_powers:
                step = (raised - centres * last) / radii
                tables[:, p] = 2 * step - tables[:, p - 2] if p > 1 else step
            else:
                raised[:, 1] *= 2
                raised[:, :-1] += last[:, 1:]
                tables[:, p] = centres * last + radii * raised / 2
        return self._products_of(tables)

    def from_powers_about(self, point: Floats) -> Any:
        """The sparse matrix that makes `[1, terms]` from the constant and the powers `about`."""
        if self.centres is not None:
            return replace(self, centres=self.centres - point).change_of_basis(to_powers=True)
        tables = np.zeros((self.n_inputs, self.degree + 1, self.degree + 1))
        for p in range(self.degree + 1):
            for q in range(p + 1):
                tables[:, p, q] = math.comb(p, q) * point ** (p - q)
        return self._products_of(tables)

    def _products_of(self, tables: Floats) -> Any:
        from scipy.sparse import csr_array

        pairs, (inputs, tops, lowers) = _divisors(*self._shape)
        return csr_array((tables[inputs, tops, lowers].prod(axis=1), tuple(pairs)))


@dataclass
class Polynomial(Basis):
    """All products of up to `degree` columns, in scikit-learn's order.

    With `interaction_only`, no column occurs twice in a product.
    """

    degree: int = 2
    interaction_only: bool = False

    def learn(self, first: Source, rows: Rows) -> Powers:
        degree = check_count("degree", self.degree, 0, HIGHEST_DEGREE)
        interaction_only = check_flag("interaction_only", self.interaction_only)
        inputs = numeric_names(first.schema)
        check_size(count_terms(len(inputs), degree, interaction_only), rows, f"degree {degree}")
        names = tuple(
            "*".join([inputs[j] if power == 1 else f"{inputs[j]}^{power}" for j, power in term])
            for term in list_terms(len(inputs), degree, interaction_only).factors
        )
        return Powers(
            schema=first.schema,
            names=names,
            n_inputs=len(inputs),
            degree=degree,
            interaction_only=interaction_only,
        )
