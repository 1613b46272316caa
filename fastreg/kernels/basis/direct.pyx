"""Derived columns at the rows of a small plain array, where tables and packers would dominate."""

import numpy as np

from cpython.buffer cimport (
    PyBUF_RECORDS_RO, PyBUF_WRITABLE, PyBuffer_Release, PyObject_GetBuffer,
)

from fastreg.kernels.dispatch cimport FR_COLUMN_SLACK, FR_FLOAT64, FR_ROW_STEP, fr_matrix, simd
from fastreg.kernels.padding cimport aligned, padded
from fastreg.kernels.scratch cimport release, zeroed
from fastreg.kernels.table cimport Derived

cdef enum:
    BLOCK_ROWS = 64
    # Beyond this many inputs and terms in all rows, threads pay.
    MOST_CELLS = 1 << 16

cdef object ndarray = np.ndarray, empty = np.empty, FLOAT64 = np.dtype(np.float64)


def evaluate(Derived columns not None, X, const double[::1] coef=None):
    """The terms at X, or `[1, terms] @ coef`. The rows of `columns.inputs` play no part.

    None unless X is a small array of float64 with the right columns, and all comes out finite.
    """
    if type(X) is not ndarray or X.dtype is not FLOAT64:
        return None
    cdef Py_ssize_t p = columns.inputs.n_features, width = columns.width
    if coef is not None and coef.shape[0] != 1 + width:
        raise ValueError("coef does not match the terms")
    cdef Py_buffer given, made
    PyObject_GetBuffer(X, &given, PyBUF_RECORDS_RO)
    PyBuffer_Release(&given)
    if not (X.ndim == 1 == p or (X.ndim == 2 and X.shape[1] == p)):
        return None
    cdef Py_ssize_t n = len(X), first, count, j
    if not 0 < n * (p + width) <= MOST_CELLS:
        return None
    strides = X.strides
    cdef fr_matrix matrix = fr_matrix(<const char*>given.buf, strides[0],
                                      strides[1] if p > 1 else 0, p, FR_FLOAT64, 0)
    out = empty((width, n)) if coef is None else empty(n)
    PyObject_GetBuffer(out, &made, PyBUF_WRITABLE)
    cdef double* values = <double*>made.buf
    PyBuffer_Release(&made)

    cdef Py_ssize_t ld = min(padded(n, FR_ROW_STEP), <Py_ssize_t>BLOCK_ROWS)
    cdef void* memory = zeroed((p + width + 3 + FR_COLUMN_SLACK) * (ld + 1) + 8, sizeof(double))
    cdef double* inputs = aligned(memory)
    cdef double* terms = inputs + (1 + p) * ld
    cdef double* total = terms + (1 + width + FR_COLUMN_SLACK) * ld
    cdef const double* no_shift = total + ld
    cdef bint finite = True
    for j in range(ld):
        inputs[j] = terms[j] = 1
    for first in range(0, n, BLOCK_ROWS):
        count = min(ld, n - first)
        simd.pack(&matrix, first, NULL, count, no_shift, inputs + ld, ld)
        columns.fill(inputs, padded(count, FR_ROW_STEP), no_shift, terms + ld, ld)
        if coef is None:
            for j in range(width):
                finite &= simd.copy_finite(terms + (1 + j) * ld, count, values + j * n + first)
        else:
            simd.combine(terms, ld, padded(count, FR_ROW_STEP), 1 + width, &coef[0], 1 + width, 1,
                         total, ld)
            finite &= simd.copy_finite(total, count, values + first)
    release(memory)
    return None if not finite else out.T if coef is None else out
