"""Checks arrays and sparse matrices, and copies them only where a kernel could not read them."""

import sys
from typing import Any

import numpy as np

from fastreg.data.dates import as_days
from fastreg.data.passes import map_rows
from fastreg.kernels.arrays import Numbers
from fastreg.kernels.table import CompressedRows, is_canonical

READABLE = frozenset(np.dtype(code) for code in "dfbhilqBHILQ?")
# Of checking the indices of a sparse matrix.
ROW_WORK, INDEX_WORK = 25, 3


def is_plain(array: Any, shape: tuple[int, ...]) -> bool:
    return type(array) is np.ndarray and array.shape == shape and array.dtype in READABLE


def as_numbers(values: Any, argument: str, allow_dates: bool = False) -> Numbers:
    """An array of a type that the kernels read; masked values become NaN."""
    if type(values) is np.ndarray and values.dtype in READABLE:
        return values
    if is_sparse(values):
        raise TypeError(f"{argument} must be dense; sparse input is supported for X only")
    try:
        array = np.asarray(values)
    except ValueError as error:
        raise ValueError(f"{argument} is not a rectangular array: {error}") from None
    if array.dtype.kind == "c":
        raise ValueError(f"Complex data not supported: {argument} has dtype {array.dtype}")
    if array.dtype.kind in "mM" and allow_dates:
        array = as_days(array)
    elif array.dtype.kind in "mMV":
        origin = ' - np.datetime64("1970-01-01")' * (array.dtype.kind == "M")
        days = f', such as days: (values{origin}) / np.timedelta64(1, "D")'
        raise TypeError(
            f"{argument} has dtype {array.dtype}; convert it to numbers"
            + days * (array.dtype.kind != "V")
        )
    if array.dtype not in READABLE:
        try:
            array = array.astype(np.float64)
        except (TypeError, ValueError, OverflowError) as error:
            kind = TypeError if isinstance(error, TypeError) else ValueError
            raise kind(f"{argument} must hold numbers: {error}") from None
    if hasattr(values, "filled") and np.ma.is_masked(values):
        array = np.where(np.ma.getmaskarray(values), np.nan, array)
    return array


def is_sparse(values: Any) -> bool:
    sparse = sys.modules.get("scipy.sparse")
    return sparse is not None and bool(sparse.issparse(values))


def has_canonical_indices(columns: Numbers, row_starts: Numbers, width: int) -> bool:
    """Whether they are those of a valid CSR matrix with entries, sorted and without duplicates."""
    n_rows, n_entries = len(row_starts) - 1, len(columns)
    if not (n_entries and n_rows > 0 and row_starts[0] == 0 and row_starts[-1] == n_entries):
        return False

    def check(verdicts: list[bool], first: int, last: int) -> None:
        verdicts.append(is_canonical(columns, row_starts, width, first, last))

    return all(map(all, map_rows(n_rows, ROW_WORK + INDEX_WORK * n_entries / n_rows, list, check)))


def _is_readable_csr(matrix: Any) -> bool:
    values, columns, row_starts = matrix.data, matrix.indices, matrix.indptr
    return (
        values.dtype == np.float64
        and columns.dtype == row_starts.dtype in (np.int32, np.int64)
        and (columns.shape, row_starts.shape) == ((values.size,), (matrix.shape[0] + 1,))
        and all(
            each.ndim == 1 and each.flags.c_contiguous for each in (values, columns, row_starts)
        )
        and has_canonical_indices(columns, row_starts, matrix.shape[1])
    )


def as_compressed_rows(matrix: Any) -> CompressedRows:
    from scipy.sparse import csr_array

    if matrix.ndim != 2:
        raise ValueError(f"X must be 2-dimensional, but has shape {matrix.shape}")
    if matrix.dtype.kind == "c":
        raise ValueError(f"Complex data not supported: X has dtype {matrix.dtype}")
    if matrix.format == "csr" and _is_readable_csr(matrix):
        return CompressedRows(matrix.data, matrix.indices, matrix.indptr, matrix.shape[1])
    try:
        if matrix.format in ("csr", "csc"):
            # A new object over the same buffers, as checking may rebind them. SciPy's conversions
            # and our kernels both trust the indices.
            matrix = type(matrix)((matrix.data, matrix.indices, matrix.indptr), shape=matrix.shape)
            matrix.check_format(full_check=True)
    except ValueError as error:
        raise ValueError(f"X is not a valid sparse matrix: {error}") from None
    rows = csr_array(matrix, dtype=np.float64)
    if not rows.has_canonical_format:
        rows = rows.copy()
        rows.sum_duplicates()
    values, columns, row_starts = map(np.ascontiguousarray, (rows.data, rows.indices, rows.indptr))
    return CompressedRows(values, columns, row_starts, rows.shape[1])


def as_scipy(rows: CompressedRows) -> Any:
    from scipy.sparse import csr_array

    shape = (len(rows.row_starts) - 1, rows.width)
    return csr_array((rows.values, rows.columns, rows.row_starts), shape=shape)
