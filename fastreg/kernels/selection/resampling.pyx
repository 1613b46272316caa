"""Merges many choices of the same parts, as resampling does."""

import numpy as np

from libc.stdint cimport int64_t

from fastreg.kernels.dispatch cimport simd

cdef object zeros = np.zeros


def add_chosen(const double[:, :, :, ::1] parts, const int64_t[::1] chosen):
    """The total of these sums, which share one shift. A part may be chosen more than once."""
    cdef Py_ssize_t size = parts.shape[2] * parts.shape[3], at
    for at in range(chosen.shape[0]):
        if not 0 <= chosen[at] < parts.shape[0]:
            raise IndexError(f"there is no part {chosen[at]}")
    out = zeros((2, parts.shape[2], parts.shape[3]))
    cdef double[:, :, ::1] total = out
    with nogil:
        for at in range(chosen.shape[0]):
            simd.axpy_extended(size, 1, 0, &parts[chosen[at], 0, 0, 0], &parts[chosen[at], 1, 0, 0],
                               &total[0, 0, 0], &total[1, 0, 0])
    return out
