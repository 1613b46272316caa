"""Describes the user's rows to the kernels, where they lie and without a copy."""

import numpy as np

from cpython.buffer cimport PyBUF_RECORDS_RO, PyBuffer_Release, PyObject_GetBuffer
from libc.math cimport NAN
from libc.stdint cimport int32_t

from fastreg.kernels.dispatch cimport FR_FLOAT32, FR_FLOAT64, FR_INT8, FR_UINT8, fr_dtype
from fastreg.kernels.scratch cimport release, zeroed

ctypedef fused index_t:
    int32_t
    int64_t

cdef double NOT_STORED = NAN


cdef class Codes:
    """A categorical column: raw code c sets column `lookup[c + 1]` of `width`; NaN counts as -1."""

    cdef readonly object codes, lookup
    cdef readonly Py_ssize_t width

    def __init__(self, codes, lookup, Py_ssize_t width):
        self.codes, self.lookup, self.width = codes, lookup, width


cdef class CompressedRows:
    """A valid CSR matrix of float64 in contiguous arrays, with sorted columns and no duplicates."""

    cdef readonly object values, columns, row_starts
    cdef readonly Py_ssize_t width

    def __init__(self, values, columns, row_starts, Py_ssize_t width):
        self.values, self.columns, self.row_starts, self.width = values, columns, row_starts, width


def is_canonical(const index_t[::1] columns, const index_t[::1] row_starts, Py_ssize_t width,
                 Py_ssize_t first, Py_ssize_t last):
    """Whether the CSR rows from `first` up to `last` are valid, sorted and without duplicates."""
    if not 0 <= first <= last < row_starts.shape[0]:
        raise IndexError("the rows are out of range")
    cdef Py_ssize_t begin = row_starts[first], end = row_starts[last], at, start
    cdef index_t falls = 0
    cdef bint is_wrong = False
    if not 0 <= begin <= end <= columns.shape[0]:
        return False
    with nogil:
        for at in range(begin + 1, end):
            falls += columns[at] <= columns[at - 1]
        # A column may fall only at the start of a row, and then the rows' ends bound all others.
        for at in range(first + 1, last + 1):
            start = row_starts[at]
            is_wrong |= start < row_starts[at - 1]
            if begin < start < end:
                is_wrong |= (columns[start] < 0) | (columns[start - 1] >= width)
                falls -= (start > row_starts[at - 1]) & (columns[start] <= columns[start - 1])
    return not (is_wrong or falls) and (
        begin == end or columns[begin] >= 0 and columns[end - 1] < width)


cdef class Derived:
    """Columns that are computed from those of `inputs`, a block at a time; a table may have one.

    `origin` is where to look for the cause of a value that is not finite.
    """

    def __init__(self, Table inputs not None, Py_ssize_t width, origin):
        self.inputs, self.width, self.origin = inputs, width, origin

    cdef void fill(self, const double* inputs, Py_ssize_t n_rows, const double* shift,
                   double* out, Py_ssize_t ld) noexcept nogil:
        """Turn a padded block of `[1, inputs]` into one of these columns, less `shift`."""


cdef fr_dtype dtype_of(const Py_buffer* view) except *:
    cdef char code = view.format[1] if view.format[0] in b"=@" else view.format[0]
    cdef int log_size = (view.itemsize > 1) + (view.itemsize > 2) + (view.itemsize > 4)
    if code == b"d":
        return FR_FLOAT64
    if code == b"f":
        return FR_FLOAT32
    if code in b"bhilq":
        return <fr_dtype>(FR_INT8 + log_size)
    if code in b"?BHILQ":
        return <fr_dtype>(FR_UINT8 + log_size)
    raise TypeError(f"unsupported buffer format {view.format.decode()!r}")


cdef bint extend(Panel* panel, const Panel* after) noexcept:
    """Join evenly spaced columns, so that a frame over a matrix is read as that matrix."""
    cdef Py_ssize_t gap = after.matrix.data - panel.matrix.data
    if (panel.kind != NUMBERS or after.kind != NUMBERS or panel.n_chunks or after.n_chunks
            or panel.is_derived or after.is_derived
            or after.width != 1 or panel.matrix.dtype != after.matrix.dtype
            or panel.matrix.row_stride != after.matrix.row_stride):
        return False
    if panel.width == 1:
        panel.matrix.column_stride = gap
    elif gap != panel.width * panel.matrix.column_stride:
        return False
    panel.width += 1
    panel.matrix.width += 1
    return True


cdef class Table:
    """Rows of `[1, features, targets]` with optional weights.

    A feature or target is a 1-D or 2-D array, a list of contiguous 1-D pieces, `Codes`,
    `CompressedRows` or `Derived`. With `drop_missing`, a row that holds a NaN gets weight zero.
    """

    def __init__(self, Py_ssize_t n_rows, features, targets=(), weights=None,
                 bint drop_missing=False):
        cdef Py_ssize_t first = 1, index = 0, n_feature_panels = len(features)
        cdef Panel* panel
        self.n_rows = n_rows
        self.drop_missing = drop_missing
        self.owners = []
        self.panels = <Panel*>zeroed(n_feature_panels + len(targets), sizeof(Panel))
        for columns in (*features, *targets):
            panel = self.panels + self.n_panels
            self.describe(panel, columns)
            panel.first = first
            first += panel.width
            if index < n_feature_panels:
                self.n_features += panel.width
            else:
                self.n_targets += panel.width
            if index == 0 or index == n_feature_panels or not extend(panel - 1, panel):
                self.n_panels += 1
            index += 1
        self.row_major = self.panels.matrix.width > 1 and (
            abs(self.panels.matrix.column_stride) < abs(self.panels.matrix.row_stride))
        self.row_major |= self.derived is not None  # its columns can only be packed together
        if weights is not None:
            self.weighted = True
            self.describe(&self.weights, weights)

    def __dealloc__(self):
        release(self.panels)

    cdef int describe(self, Panel* panel, object columns) except -1:
        panel.kind = NUMBERS
        panel.n_chunks = 0
        if type(columns) is Codes:
            self.describe(panel, columns.codes)
            panel.kind, panel.width = CODES, columns.width
            panel.lookup, panel.n_codes = self.keep_integers(columns.lookup), len(columns.lookup)
            self.n_sparse += panel.width
            self.n_stored += self.n_rows
        elif type(columns) is CompressedRows:
            panel.kind, panel.width = COMPRESSED_ROWS, columns.width
            self.describe_array(&panel.matrix, columns.values, len(columns.values))
            self.describe_array(&panel.columns, columns.columns, len(columns.values))
            self.describe_array(&panel.row_starts, columns.row_starts, self.n_rows + 1)
            self.n_sparse += panel.width
            self.n_stored += len(columns.values)
        elif isinstance(columns, Derived):
            if self.derived is not None or columns.inputs.n_rows != self.n_rows:
                raise ValueError("the derived columns do not match the table")
            self.derived, panel.is_derived, panel.width = columns, True, columns.width
            panel.matrix = fr_matrix(<const char*>&NOT_STORED, 0, 0, panel.width, FR_FLOAT64, 0)
        elif type(columns) is list:
            chunks, first_row = [], 0
            for piece in columns:
                self.describe_array(&panel.matrix, piece, len(piece))
                chunks += first_row, <Py_ssize_t>panel.matrix.data
                first_row += len(piece)
            if first_row != self.n_rows:
                raise ValueError(f"expected {self.n_rows} rows, got {first_row}")
            panel.width, panel.n_chunks = 1, len(columns)
            panel.chunks = self.keep_integers([*chunks, first_row, 0])
        else:
            self.describe_array(&panel.matrix, columns, self.n_rows)
            panel.width = panel.matrix.width
        return 0

    cdef int describe_array(self, fr_matrix* matrix, object array, Py_ssize_t n_rows) except -1:
        cdef Py_buffer view
        PyObject_GetBuffer(array, &view, PyBUF_RECORDS_RO)
        try:
            if not 1 <= view.ndim <= 2 or view.shape[0] != n_rows:
                raise ValueError(f"expected {n_rows} rows, got shape {array.shape}")
            matrix.dtype = dtype_of(&view)
            matrix.data = <const char*>view.buf
            matrix.row_stride = view.strides[0]
            matrix.width = view.shape[1] if view.ndim == 2 else 1
            matrix.column_stride = view.strides[1] if view.ndim == 2 else 0
        finally:
            PyBuffer_Release(&view)
        self.owners.append(array)
        return 0

    cdef const int64_t* keep_integers(self, object values) except NULL:
        cdef const int64_t[::1] integers = np.ascontiguousarray(values, dtype=np.int64)
        self.owners.append(integers)
        return &integers[0]
