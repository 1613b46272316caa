"""Polynomials with interactions, as plain powers or as products of Chebyshev's polynomials."""

import math
from bisect import bisect_right
from collections import Counter
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import chain, combinations, combinations_with_replacement, product
from typing import NamedTuple

import numpy as np

from fastreg.basis.expansion import Basis, Expansion, check_size, numeric_names
from fastreg.basis.rows import Rows, quick_sample
from fastreg.data.arrays import as_compressed_rows
from fastreg.data.faults import check_values
from fastreg.data.options import check_count, check_flag
from fastreg.data.source import Source
from fastreg.kernels.arrays import Floats, Integers
from fastreg.kernels.basis.chebyshev import Substitution, intervals
from fastreg.kernels.basis.expansions import PowerColumns
from fastreg.kernels.table import CompressedRows, Derived, Table

HIGHEST_DEGREE = 100
SAMPLE_ROWS = 512
# Where a sparse X keeps its powers sparse; the last bounds the memory that this takes.
SPARSE_DEGREES, DENSEST, MOST_SPARSE_CELLS = (2, 3), 0.15, 1 << 22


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
def list_terms(highest: tuple[int, ...], degree: int) -> Terms:
    """Those in which no input has more than its `highest` power."""
    choose = combinations if max(highest) <= 1 else combinations_with_replacement
    inputs = [j for j, power in enumerate(highest) if power]
    terms = [term for size in range(1, degree + 1) for term in choose(inputs, size)]
    if min(highest) < degree:
        terms = [term for term in terms if all(term.count(j) <= highest[j] for j in term)]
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
def _name_terms(inputs: tuple[str, ...], highest: tuple[int, ...], degree: int) -> tuple[str, ...]:
    return tuple(
        "*".join([inputs[j] if power == 1 else f"{inputs[j]}^{power}" for j, power in term])
        for term in list_terms(highest, degree).factors
    )


@lru_cache(maxsize=4)
def _divisors(highest: tuple[int, ...], degree: int) -> Integers:
    """The pattern of a `Substitution`: each term, counting the constant, with each divisor."""
    terms = [(), *list_terms(highest, degree).factors]
    place = {term: index for index, term in enumerate(terms)}
    pattern = []
    for index, term in enumerate(terms):
        padding = [0, 0, 0] * (min(len(highest), degree) - len(term))
        for lower in product(*([(j, top, p) for p in range(top + 1)] for j, top in term)):
            divisor = place[tuple((j, p) for j, _, p in lower if p)]
            pattern.append([index, divisor, *chain(*lower), *padding])
    return np.array(pattern, np.int64)


@dataclass(frozen=True, eq=False, kw_only=True)
class Powers(Expansion):
    """The products of up to `degree` inputs, each to no more than its `highest` power.

    With `centres` and `radii`, Chebyshev's polynomials on those intervals stand for powers.
    """

    highest: tuple[int, ...]
    degree: int
    centres: Floats | None = None
    radii: Floats | None = None

    @property
    def _shape(self) -> tuple[tuple[int, ...], int]:
        return self.highest, self.degree

    @property
    def terms(self) -> list[tuple[tuple[int, int], ...]]:
        """Each as (input, power) pairs."""
        return list_terms(*self._shape).factors

    def count_terms(self, degree: int) -> int:
        """Of up to this degree."""
        return bisect_right(self.terms, degree, key=lambda term: sum(dict(term).values()))

    def limited_to(self, highest: tuple[int, ...]) -> "Powers":
        names = _name_terms(tuple(numeric_names(self.schema)), highest, self.degree)
        return replace(self, highest=highest, names=names)

    def columns(self, inputs: Table, origin: Source | None) -> Derived:
        recipe = list_terms(*self._shape).recipe
        return PowerColumns(inputs, origin, recipe, self.centres, self.radii)

    def about(self, inputs: Table, origin: Source, point: Floats) -> Derived:
        """Plain powers of the distances from a point."""
        return PowerColumns(inputs, origin, list_terms(*self._shape).recipe, point, None)

    def up_to(self, degree: int) -> "Powers":
        if degree == self.degree:
            return self
        n_terms = self.count_terms(degree)
        return replace(self if degree else self.plain(), degree=degree, names=self.names[:n_terms])

    def plain(self) -> "Powers":
        return replace(self, centres=None, radii=None)

    def orthogonal(self, source: Source) -> "Powers":
        """The same space in a better basis, on intervals that hold the bulk of these rows."""
        values = np.sort(quick_sample(source, SAMPLE_ROWS), axis=0)
        centres, radii = intervals(values) if len(values) else (None, None)
        return replace(self, centres=centres, radii=radii)

    def change_of_basis(self, to_powers: bool) -> Substitution:
        """Its rows make `[1, terms]` from `[1, powers]`, or the reverse."""
        assert self.centres is not None
        pattern = _divisors(*self._shape)
        return Substitution(pattern, self.degree, self.centres, self.radii, not to_powers)

    def from_powers_about(self, point: Floats) -> Substitution:
        """Its rows make `[1, terms]` from the constant and the powers `about` the point."""
        centres = point if self.centres is None else self.centres - point
        return Substitution(_divisors(*self._shape), self.degree, centres, self.radii)

    def sparse(self, source: Source) -> Source | None:
        """With plain powers stored as a sparse matrix, if X is one and few of them are not zero."""
        rows, (n_rows, n_inputs) = source.features[0], source.shape
        if not isinstance(rows, CompressedRows) or self.degree not in SPARSE_DEGREES:
            return None
        share = len(rows.values) / max(n_rows * n_inputs, 1)
        if share > DENSEST or share * n_rows * len(self.names) > MOST_SPARSE_CELLS:
            return None
        from scipy.sparse import csr_array, hstack

        check_values(source)
        inputs = csr_array((rows.values, rows.columns, rows.row_starts), source.shape).tocsc()
        terms, recipe = inputs, list_terms(*self._shape).recipe
        for degree in range(2, self.degree + 1):
            stop = self.count_terms(degree)
            column, power, left, right = recipe[terms.shape[1] : stop].T
            higher = terms[:, left].multiply(terms[:, np.where(power > 0, column, right)])
            terms = hstack([terms, higher], "csc")
        return self.plain().with_terms(source, as_compressed_rows(terms))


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
        highest = (1 if interaction_only else degree,) * len(inputs)
        names = _name_terms(tuple(inputs), highest, degree)
        return Powers(schema=first.schema, names=names, highest=highest, degree=degree)
