"""XX' and X'X of a `Design`, in double precision and with little memory beside the result."""

from collections.abc import Callable

import numpy as np

from fastreg.data.decompositions import dense_step
from fastreg.data.design import Design
from fastreg.data.passes import SMALLEST_CHUNK_WORK
from fastreg.data.threads import run_tasks
from fastreg.kernels.arrays import Floats, Integers
from fastreg.kernels.linear.row_gram import RowGram, project_out
from fastreg.kernels.table import CompressedRows
from fastreg.moments.accumulate import ACCUMULATOR_BYTES

BAND_COLUMNS = 1536
# Where a band is copied, every thread holds one.
COPIED_BAND_COLUMNS = 384
# Of one band, so that Ctrl-C is seen soon.
MOST_BAND_WORK = 1e10
# Below this, XX' is summed entry by entry.
SPARSE_DENSITY = 0.1


def _in_bands(
    factors: Floats, length: int, add: Callable[[RowGram, slice], None], widest: int = BAND_COLUMNS
) -> Floats:
    """The products of vectors of this length, each times its factor, summed on threads."""
    size = len(factors)
    widest = min(widest, max(64, int(MOST_BAND_WORK / size**2)))
    is_brief = size * size * length < 8 * SMALLEST_CHUNK_WORK
    n_bands = 1 if is_brief else min(2 * -(-length // (2 * widest)), length)
    first, *others = run_tasks(
        n_bands,
        lambda: RowGram(size),
        lambda gram, at: add(gram, slice(at * length // n_bands, (at + 1) * length // n_bands)),
        most_threads=1 + ACCUMULATOR_BYTES // (16 * size * size),
        repeatable=True,
    )
    return first.finish(others, factors)


def feature_gram(design: Design) -> Floats | None:
    """X'X, with zeros for constant columns; None unless X is read in place and all rows count."""
    matrix, p = design.matrix, design.n_features
    if matrix is None or design.n_obs < design.n_rows:
        return None
    shift, zeros = design.origins[: 1 + p], np.zeros(design.n_rows)
    return _in_bands(
        (design.norms[:p] > 0).astype(np.float64),
        design.n_rows,
        lambda gram, own: gram.add(matrix[own].T, zeros[own], design.roots[own], shift),
    )


def row_gram(design: Design, used: Integers, scales: Floats, constant: Floats) -> Floats:
    """XX' of the `used` rows, with columns times `scales`. Centring removes the `constant`."""
    if _is_worth_keeping_sparse(design, scales):
        return _sparse_row_gram(design, used, scales, constant)
    is_whole, origins = len(used) == design.n_rows, design.origins[1:]
    if (matrix := design.matrix) is not None and is_whole:
        return _in_bands(
            design.roots,
            design.n_features,
            lambda gram, own: gram.add(matrix[:, own], origins[own], scales[own]),
        )
    _ = design.stored_by_column  # before the threads ask for it

    def add(gram: RowGram, columns: slice) -> None:
        own, band = design.band(columns.start, columns.stop)
        gram.add(band if is_whole else band[used], np.zeros(band.shape[1]), scales[own])

    return _in_bands(np.ones(len(used)), design.source.schema.n_inputs, add, COPIED_BAND_COLUMNS)


def _is_worth_keeping_sparse(design: Design, scales: Floats) -> bool:
    stored = design.source.features[0]
    if not isinstance(stored, CompressedRows):
        return False
    # Centring afterwards is safe only if no mean outweighs its column's spread.
    means = design.origins[1 : 1 + design.n_features] * (scales > 0)
    return len(stored.values) < SPARSE_DENSITY * design.n_obs * stored.width and bool(
        (means**2 * design.weight <= 100 * design.norms[: len(means)] ** 2).all()
    )


def _sparse_row_gram(design: Design, used: Integers, scales: Floats, constant: Floats) -> Floats:
    columns, gram = design.stored_by_column, RowGram(len(used))
    if len(used) < design.n_rows:
        columns = columns[used].sorted_indices()
    rows, starts = columns.indices.astype(np.int64), columns.indptr.astype(np.int64)
    dense_step(len(used), gram.add_sparse, columns.data, rows, starts, scales)
    products = gram.finish((), design.roots[used])
    project_out(products, constant)
    return products
