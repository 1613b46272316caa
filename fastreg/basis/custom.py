"""A basis of the user's own: a function of a block of rows, or a transformer."""

from collections.abc import Iterator
from copy import deepcopy
from dataclasses import dataclass
from typing import Any

import numpy as np

from fastreg.basis.expansion import Expansion, check_size, numeric_names
from fastreg.basis.rows import Rows, numeric_table, quick_sample, sample, used_values
from fastreg.data.arrays import as_numbers, is_sparse
from fastreg.data.faults import check_values, refuse_no_rows
from fastreg.data.frames import as_frame
from fastreg.data.schema import Schema
from fastreg.data.source import Source
from fastreg.kernels.arrays import Floats
from fastreg.kernels.packer import read_block
from fastreg.kernels.table import Table

PROBED_ROWS = 8
SAMPLED_CELLS = 1 << 22


def _apply(basis: Any, values: Floats, inputs: list[str]) -> Any:
    if hasattr(basis, "feature_names_in_"):
        import pandas as pd

        return basis.transform(pd.DataFrame(values, columns=inputs)[basis.feature_names_in_])
    return basis.transform(values) if hasattr(basis, "transform") else basis(values)


def _as_terms(made: Any, n_rows: int) -> Floats:
    terms = as_numbers(made.toarray() if is_sparse(made) else made, "the result of basis")
    if terms.ndim not in (1, 2) or len(terms) != n_rows or not terms.size:
        raise ValueError(
            f"basis must return a row of terms for each of the {n_rows:,} rows that it is given, "
            f"but returned shape {terms.shape}"
        )
    return terms.reshape(n_rows, -1)


@dataclass(frozen=True, eq=False, kw_only=True)
class Custom(Expansion):
    """`basis` sees float64 blocks of the numeric columns, and only rows that are finite."""

    basis: Any

    def expand(self, source: Source) -> Source:
        return self.stored(source)

    def parts(self, source: Source) -> Iterator[Source]:
        return self.blocks(source)

    def stored(self, source: Source) -> Source:
        n_rows = source.table.n_rows
        values = read_block(numeric_table(source, self.schema), 0, n_rows)[:, 1:]
        is_finite = np.isfinite(values).all(axis=1)
        if n_rows and is_finite.all():
            return self.with_terms(source, self._terms(values))
        check_values(source, fitting=bool(source.targets))
        terms = np.full((n_rows, len(self.names)), np.nan)
        if is_finite.any():
            terms[is_finite] = self._terms(values[is_finite])
        return self.with_terms(source, terms)

    def _terms(self, values: Floats) -> Floats:
        terms = _as_terms(_apply(self.basis, values, numeric_names(self.schema)), len(values))
        if terms.shape[1] != len(self.names):
            raise ValueError(
                f"basis returned {terms.shape[1]:,} terms, but {len(self.names):,} before"
            )
        return terms


def _is_unfitted(basis: Any) -> bool:
    if hasattr(basis, "__sklearn_is_fitted__") and basis.__sklearn_is_fitted__():
        return False
    return hasattr(basis, "fit") and not any(name.endswith("_") for name in vars(basis))


def _fitted_copy(transformer: Any, rows: Rows, schema: Schema, n_inputs: int) -> Any:
    if not isinstance(rows, Source):
        rows.check_rereadable("fitting the transformer")
        return deepcopy(transformer).fit(sample(rows, schema, SAMPLED_CELLS // n_inputs))
    values, used = used_values(rows, schema, np.arange(rows.table.n_rows))
    targets = read_block(Table(rows.table.n_rows, rows.targets), 0, len(used), rows=used)
    return deepcopy(transformer).fit(values, schema.per_target(targets[:, 1:].T).T)


def learn_custom(basis: Any, first: Source, rows: Rows) -> Custom:
    if isinstance(basis, type) or not (callable(basis) or hasattr(basis, "transform")):
        raise TypeError(
            f"basis must be one from fastreg.basis, a function or a transformer, not {basis!r}"
        )
    inputs = numeric_names(first.schema)
    probe = quick_sample(first, PROBED_ROWS)
    if not len(probe) and not len(probe := sample(rows, first.schema, PROBED_ROWS)):
        check_values(first)
        refuse_no_rows(first.table.n_rows * first.drops_missing, rows.weighted)
    if _is_unfitted(basis):
        basis = _fitted_copy(basis, rows, first.schema, len(inputs))
    made = _apply(basis, probe.copy(), inputs)
    terms = _as_terms(made, len(probe))
    check_size(terms.shape[1], rows, "basis")
    if len(probe) > 2:
        fewer = _as_terms(_apply(basis, probe[1:].copy(), inputs), len(probe) - 1)
        doubt = 1e-4 * np.abs(np.nan_to_num(terms[1:], posinf=0, neginf=0), dtype=float).max()
        if fewer.shape != terms[1:].shape or not np.allclose(fewer, terms[1:], 1e-4, doubt, True):
            raise ValueError(
                "basis is given a block of rows at a time, so a row's terms must not depend on the "
                "other rows; compute any means or ranges beforehand, or use a transformer"
            )
    return Custom(schema=first.schema, names=_names(basis, made, inputs, terms), basis=basis)


def _names(basis: Any, made: Any, inputs: list[str], terms: Floats) -> tuple[str, ...]:
    if hasattr(basis, "get_feature_names_out"):
        try:
            known = getattr(basis, "feature_names_in_", inputs)
            return tuple(map(str, basis.get_feature_names_out(known)))
        except AttributeError:  # a pipeline has the method even if one of its steps does not
            pass
    if (frame := as_frame(made)) is not None and frame.is_named:
        return frame.names
    return tuple(f"term{index + 1}" for index in range(terms.shape[1]))
