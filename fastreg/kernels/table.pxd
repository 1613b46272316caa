from libc.stdint cimport int64_t

from fastreg.kernels.dispatch cimport fr_matrix

cdef enum Kind:
    NUMBERS
    CODES
    COMPRESSED_ROWS


# Adjacent columns with one storage. Column 0 of a table is the constant, features start at 1, and
# targets follow them.
cdef struct Panel:
    Kind kind
    Py_ssize_t first, width
    fr_matrix matrix            # the numbers, the raw codes, or the stored values of sparse rows
    Py_ssize_t n_chunks         # of a column stored in pieces, else 0
    const int64_t* chunks       # (first row, address) of each piece, then (n_rows, 0)
    const int64_t* lookup       # CODES: the column of raw code c is lookup[c + 1]
    Py_ssize_t n_codes
    fr_matrix row_starts, columns  # COMPRESSED_ROWS
    bint is_derived             # NUMBERS that only a packer can read; `matrix` holds NaN


cdef class Table


cdef class Derived:
    cdef readonly Table inputs
    cdef readonly Py_ssize_t width
    cdef readonly object origin

    cdef void fill(self, const double* inputs, Py_ssize_t n_rows, const double* shift,
                   double* out, Py_ssize_t ld) noexcept nogil


cdef class Table:
    cdef readonly Py_ssize_t n_rows, n_features, n_targets, n_sparse
    cdef readonly double n_stored
    cdef readonly bint weighted, drop_missing, row_major
    cdef Panel* panels
    cdef Py_ssize_t n_panels
    cdef Panel weights
    cdef Derived derived
    cdef list owners

    cdef int describe(self, Panel* panel, object columns) except -1
    cdef int describe_array(self, fr_matrix* matrix, object array, Py_ssize_t n_rows) except -1
    cdef const int64_t* keep_integers(self, object values) except NULL
