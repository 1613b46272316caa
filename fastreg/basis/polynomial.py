"""Polynomials with interactions, as plain powers or as products of Chebyshev's polynomials."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import chain, pairwise, product
from typing import Any, NamedTuple

import numpy as np

from fastreg.basis.expansion import STORED_BYTES, Basis, Expansion, check_size, numeric_names
from fastreg.basis.rows import Rows, cut_rows, quick_sample
from fastreg.data.faults import check_values
from fastreg.data.options import check_count, check_flag
from fastreg.data.source import Source
from fastreg.kernels.arrays import Floats, Integers
from fastreg.kernels.basis.chebyshev import Substitution, intervals
from fastreg.kernels.basis.expansions import PowerColumns, sparse_powers
from fastreg.kernels.table import CompressedRows, Derived, Table

HIGHEST_DEGREE = 100
SAMPLE_ROWS = 512
# A sparse X keeps its terms sparse up to this share of non-zeros. Many terms allow more, since a
# row's products then cost far more than reading it, and iterations may avoid them.
DENSEST, TERMS_ALWAYS_SPARSE = 0.15, 1000
NONZERO_BYTES, NONZEROS_A_PART = 12, 1 << 24
# Least squares stays on sparse plain powers while offsets and the degree worsen their condition by
# no more than this, and no row's terms are so large that those of the others pass for rounding.
LARGEST_LOSS, LARGEST_TERM = 1e6, 1e10
MOST_DECADES = 120


def count_terms(n_inputs: int, degree: int, interaction_only: bool) -> int:
    """Without the constant."""
    if interaction_only:
        return sum(math.comb(n_inputs, size) for size in range(1, degree + 1))
    return math.comb(n_inputs + degree, degree) - 1


def _count_nonzeros(source: Source, degree: int, interaction_only: bool) -> Integers | None:
    """At most so many terms precede each row, and the end; None if they are better off dense."""
    rows = source.features[0]
    if not (degree and isinstance(rows, CompressedRows) and len(source.features) == 1):
        return None
    lengths, n_terms = np.diff(rows.row_starts), count_terms(rows.width, degree, interaction_only)
    if n_terms > 2**31:
        return None
    sizes = [count_terms(k, degree, interaction_only) for k in range(1 + lengths.max(initial=0))]
    before = np.concatenate([[0], np.take(sizes, lengths).cumsum()])
    densest = max(DENSEST, n_terms / TERMS_ALWAYS_SPARSE)
    return before if before[-1] <= densest * n_terms * len(lengths) else None


def _farthest(rows: Any) -> float:
    """The most by which a stored value exceeds the geometric mean of its column's."""
    is_used = np.isfinite(rows.values) & (rows.values != 0)
    columns, logs = rows.columns[is_used], np.log(np.abs(rows.values[is_used]))
    logs -= np.bincount(columns, logs)[columns] / np.bincount(columns)[columns]
    return math.exp(min(logs.max(initial=0), 700))


class Terms(NamedTuple):
    """By rising degree: the first `ends[d]` have up to degree d. Term -1 is the constant.

    Each row of `factors` is an earlier term, and the later input and power that multiply it.
    `recipe` is for `PowerColumns`, and `offsets` for `sparse_powers`.
    """

    factors: Integers
    ends: list[int]
    recipe: Integers
    offsets: Integers


@lru_cache(maxsize=4)
def list_terms(highest: tuple[int, ...], degree: int) -> Terms:
    """Those in which no input has more than its `highest` power."""
    used, limits = np.flatnonzero(highest), np.array([*filter(None, highest), 0])
    levels, offsets, ends = [np.array([[-1], [-1], [0]])], [np.zeros(0, np.int64)], [0]
    for _ in range(degree):
        stem, rank, power = levels[-1]
        counts = len(used) - rank - (power >= limits[rank])
        offsets.append(ends[-1] + counts.cumsum() - len(used))
        parent = np.arange(len(counts)).repeat(counts)
        last = ends[-1] + np.arange(len(parent)) - offsets[-1][parent]
        is_same = last == rank[parent]
        stem = np.where(is_same, stem[parent], ends[-1] - len(counts) + parent)
        levels.append(np.array([stem, last, 1 + is_same * power[parent]]))
        ends.append(ends[-1] + len(parent))
    stem, rank, power = np.hstack(levels)[:, 1:]
    own, is_own = np.full((len(used), degree + 2), -1), stem < 0
    own[rank[is_own], power[is_own]] = np.flatnonzero(is_own)
    as_power = used[rank], power, own[rank, power - 1], own[rank, power - 2]
    recipe = np.where(is_own, as_power, (0 * rank, 0 * rank, stem, own[rank, power]))
    return Terms(np.c_[stem, used[rank], power], ends, recipe.T.copy(), np.concatenate(offsets))


@lru_cache(maxsize=4)
def _name_terms(inputs: tuple[str, ...], highest: tuple[int, ...], degree: int) -> tuple[str, ...]:
    names: list[str] = []
    for stem, j, power in zip(*list_terms(highest, degree).factors.T.tolist(), strict=True):
        own = inputs[j] if power == 1 else f"{inputs[j]}^{power}"
        names.append(own if stem < 0 else f"{names[stem]}*{own}")
    return tuple(names)


def _pairs(highest: tuple[int, ...], degree: int) -> list[tuple[tuple[int, int], ...]]:
    terms: list[tuple[tuple[int, int], ...]] = [()]
    for stem, j, power in list_terms(highest, degree).factors.tolist():
        terms.append((*terms[1 + stem], (j, power)))
    return terms[1:]


@lru_cache(maxsize=4)
def _divisors(highest: tuple[int, ...], degree: int) -> Integers:
    """The pattern of a `Substitution`: each term, counting the constant, with each divisor."""
    terms = [(), *_pairs(highest, degree)]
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
        return _pairs(*self._shape)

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
        n_terms = list_terms(*self._shape).ends[degree]
        return replace(self if degree else self.plain(), degree=degree, names=self.names[:n_terms])

    def plain(self) -> "Powers":
        return replace(self, centres=None, radii=None)

    def orthogonal(self, first: Source, rows: Rows) -> "Powers":
        """The same space in a better basis, on intervals that hold the bulk of the first rows.

        Sparse terms of rows in memory stay plain, unless that would cost many digits.
        """
        values = np.sort(quick_sample(first, SAMPLE_ROWS), axis=0)
        if not len(values):
            return self
        centres, radii = intervals(values)
        better = replace(self, centres=centres, radii=radii)
        if rows is not first or self._nonzeros(first) is None or not better.is_in_range:
            return better
        loss, root = 3 + 3 * np.abs(centres / radii).max(), 1 / self.degree
        is_safe = loss <= LARGEST_LOSS**root and _farthest(first.features[0]) <= LARGEST_TERM**root
        return self if is_safe or self.degree == 1 else better

    @property
    def is_in_range(self) -> bool:
        """Whether the plain powers can be squared."""
        assert self.centres is not None and self.radii is not None
        sizes = np.concatenate([self.radii, np.abs(self.centres) + self.radii])
        return bool(np.abs(np.log10(sizes)).max() * self.degree <= MOST_DECADES)

    def change_of_basis(self, to_powers: bool) -> Substitution:
        """Its rows make `[1, terms]` from `[1, powers]`, or the reverse."""
        assert self.centres is not None
        pattern = _divisors(*self._shape)
        return Substitution(pattern, self.degree, self.centres, self.radii, not to_powers)

    def from_powers_about(self, point: Floats) -> Substitution:
        """Its rows make `[1, terms]` from the constant and the powers `about` the point."""
        centres = point if self.centres is None else self.centres - point
        return Substitution(_divisors(*self._shape), self.degree, centres, self.radii)

    def _nonzeros(self, source: Source) -> Integers | None:
        if self.centres is not None:
            return None
        return _count_nonzeros(source, self.degree, max(self.highest) <= 1)

    def sparse_bytes(self, source: Source) -> int | None:
        before = self._nonzeros(source)
        return None if before is None else NONZERO_BYTES * int(before[-1])

    def expand(self, source: Source) -> Source:
        size = self.sparse_bytes(source)
        if size is None or size > STORED_BYTES:
            return super().expand(source)
        check_values(source, fitting=bool(source.targets))
        shape = np.array(self.highest), self.degree, list_terms(*self._shape).offsets
        terms = sparse_powers(source.features[0], *shape, len(self.names), size // NONZERO_BYTES)
        return self.with_terms(source, terms)

    def parts(self, source: Source) -> Iterator[Source]:
        before, cuts = self._nonzeros(source), [0, source.table.n_rows]
        if before is not None:
            cuts[1:1] = (1 + np.flatnonzero(np.diff(before[:-1] // NONZEROS_A_PART))).tolist()
        for start, stop in pairwise(cuts):
            yield self.expand(cut_rows(source, start, stop))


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
        n_terms = count_terms(len(inputs), degree, interaction_only)
        before = _count_nonzeros(first, degree, interaction_only)
        size = None if before is None else NONZERO_BYTES * int(before[-1])
        check_size(n_terms, rows, f"degree {degree}", size)
        highest = (1 if interaction_only else degree,) * len(inputs)
        names = _name_terms(tuple(inputs), highest, degree)
        return Powers(schema=first.schema, names=names, highest=highest, degree=degree)
