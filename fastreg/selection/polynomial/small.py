"""A short cut for small plain arrays: their terms are stored, and fitted by `small_ols`.

It declines whatever is unusual or wrong, so that the general route handles or explains it.
"""

from dataclasses import replace
from functools import lru_cache
from typing import Any

import numpy as np

from fastreg.basis.custom import Custom
from fastreg.basis.direct import no_rows
from fastreg.basis.expansion import Expansion
from fastreg.basis.polynomial import SAMPLE_ROWS, Polynomial, Powers, count_terms
from fastreg.data.source import Source, Unknown, plain_schema
from fastreg.kernels.basis.chebyshev import intervals
from fastreg.kernels.basis.direct import evaluate
from fastreg.linear.fit import Reader
from fastreg.linear.small import MOST_PRODUCTS, assemble, plain_reader, small_ols
from fastreg.moments.coding import Coding
from fastreg.selection.polynomial.result import BasisFit

MOST_TERMS = 64


@lru_cache(16)
def _reader_of(names: tuple[str, ...]) -> Reader:
    return Reader(Coding(replace(plain_schema(len(names)), names=names)))


def _is_small(expansion: Expansion, n_rows: int) -> bool:
    return n_rows * len(expansion.names) ** 2 <= 2 * MOST_PRODUCTS


def _fit(expansion: Expansion, X: Any, y: Any, weights: Any) -> BasisFit | None:
    n_inputs = expansion.schema.n_inputs
    terms = evaluate(expansion.columns(no_rows(n_inputs), None), X)
    if (model := small_ols(terms, y, weights, True)) is None or y.ndim != 1:
        return None
    vars(model).update(reader=_reader_of(expansion.names), training=None)
    return assemble(BasisFit, expansion=expansion, model=model, reader=plain_reader(n_inputs))


def small_fit_of(expansion: Expansion, rows: Source, unknown: Unknown) -> BasisFit | None:
    if (
        not _is_small(expansion, rows.table.n_rows)
        or isinstance(expansion, Custom)
        or rows.drops_missing
    ):
        return None
    if unknown != "average" or rows.schema != plain_schema(rows.schema.n_inputs):
        return None
    return _fit(expansion, rows.features[0], rows.targets[0], rows.weights)


@lru_cache(16)
def _plain_powers(n_inputs: int, degree: int) -> Powers | None:
    if count_terms(n_inputs, degree, False) > MOST_TERMS:
        return None
    columns = Source(plain_schema(n_inputs), 0, [np.empty((0, n_inputs))], [])
    return Polynomial(degree).learn(columns, columns)


def small_polynomial(X: Any, y: Any, degree: Any) -> BasisFit | None:
    if type(X) is not np.ndarray or type(degree) is not int or X.dtype != np.float64:
        return None
    if X.ndim == 1:
        X = X[:, None]
    if X.ndim != 2 or not (0 < degree < len(X) <= SAMPLE_ROWS and 0 < X.shape[1] <= MOST_TERMS):
        return None
    if (plain := _plain_powers(X.shape[1], degree)) is None or not _is_small(plain, len(X)):
        return None
    ordered = X.copy("F")
    ordered.sort(0)
    powers = assemble(Powers, **vars(plain))
    vars(powers)["centres"], vars(powers)["radii"] = intervals(ordered)
    return _fit(powers, X, y, None)
