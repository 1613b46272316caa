"""Chooses which levels of each category get a coefficient."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import TypeAlias

import numpy as np

from fastreg.data.categories import as_level
from fastreg.data.lazy import cached_property
from fastreg.data.schema import Category, Level, Schema
from fastreg.kernels.arrays import Floats, Integers, Numbers

References: TypeAlias = Mapping[str | int, Level] | None


@dataclass(frozen=True, eq=False)
class Coding:
    """How a model's coefficients relate to the columns of X.

    `schema` holds the levels that occurred, and `shares` their parts of the total weight. Each has
    a coefficient, except those in `references`. `features` gives the coefficients' positions among
    the training data's features, or is None if they are all of them.
    """

    schema: Schema
    shares: Mapping[int, Floats] = field(default_factory=dict)
    references: Mapping[int, int] = field(default_factory=dict)
    features: Integers | None = None

    @cached_property
    def _kept(self) -> Integers:
        starts = self.schema.starts
        return np.delete(np.arange(starts[-1]), [starts[i] + j for i, j in self.references.items()])

    @cached_property
    def n_coefs(self) -> int:
        return self.schema.starts[-1] - len(self.references)

    @cached_property
    def names(self) -> tuple[str, ...]:
        names = self.schema.feature_names
        return tuple(names[j] for j in self._kept) if self.references else names

    @cached_property
    def terms(self) -> tuple[range, ...]:
        """The coefficients of each column of X."""
        edges = np.searchsorted(self._kept, self.schema.starts).tolist()
        return tuple(map(range, edges, edges[1:]))

    def select(self, values: Numbers) -> Numbers:
        """From (..., features of the training data) to (..., coefficients)."""
        return values if self.features is None else values.take(self.features, axis=-1)

    def expand(self, coef: Floats) -> Floats:
        """From (..., coefficients) to (..., columns of a source with spare levels).

        A reference level has effect zero, and an unseen level the average effect.
        """
        if not self.shares:
            return coef
        starts = self.schema.starts
        full = np.zeros((*coef.shape[:-1], starts[-1]))
        full[..., self._kept] = coef
        averages = [
            np.einsum("...j,j->...", full[..., starts[i] : starts[i + 1]], shares)
            for i, shares in self.shares.items()
        ]
        return np.insert(full, [starts[i + 1] for i in self.shares], np.stack(averages, -1), -1)

    @cached_property
    def is_level(self) -> Floats:
        """One for each coefficient of a category, zero for the others."""
        flags = np.zeros(len(self._kept))
        for index in self.shares:
            flags[self.terms[index]] = 1
        return flags


def all_levels(schema: Schema, means: Floats) -> Coding:
    """A coefficient for every level that occurs, as suits a penalty."""
    return _code(schema, means, {}, set())


def against_references(
    schema: Schema, means: Floats, fit_intercept: bool, reference: References
) -> Coding:
    """Leave out one level of each category; without an intercept, the first keeps all its own."""
    if reference is not None and not isinstance(reference, Mapping):
        raise TypeError(f"reference must map column names to levels, not {reference!r}")
    chosen = {schema.find(name, "reference"): as_level(v) for name, v in (reference or {}).items()}
    if numeric := [schema.input_names[i] for i in chosen if i not in schema.categories]:
        raise ValueError(f"reference: column {numeric[0]!r} is not categorical")
    return _code(schema, means, chosen, set(sorted(schema.categories)[not fit_intercept :]))


def _code(schema: Schema, means: Floats, chosen: Mapping[int, Level], reduced: set[int]) -> Coding:
    if not schema.categories:
        return Coding(schema)
    used = np.ones(schema.starts[-1], bool)
    categories, shares, references = {}, {}, {}
    for index, category in sorted(schema.categories.items()):
        start, stop = schema.starts[index : index + 2]
        used[start:stop] = means[start:stop] > 0
        present = np.flatnonzero(used[start:stop])
        levels = tuple(category.levels[j] for j in present)
        categories[index] = Category(levels, category.declared)
        shares[index] = means[start + present]
        level = chosen.get(index, levels[0])
        if level not in levels:
            raise ValueError(
                f"reference: column {schema.input_names[index]!r} has no rows with level {level!r}"
            )
        if index in reduced:
            references[index] = levels.index(level)
            used[start + present[references[index]]] = False
    return Coding(replace(schema, categories=categories), shares, references, np.flatnonzero(used))
