"""Solves one symmetric system for many shifts of its diagonal, without its eigenvectors."""

import numpy as np

from libc.math cimport fabs

from fastreg.kernels.lapack cimport apply_reflectors, tridiagonalise
from fastreg.kernels.scratch cimport release, zeroed

# The reduction errs by 1e-16 of the largest eigenvalue, which must be small beside the least.
cdef double LARGEST_CONDITION = 1e7
cdef enum:
    PANEL = 32
    PANEL_FACTOR = 65 * 64  # the room that LAPACK wants for a panel's triangular factor


cdef class Tridiagonal:
    """`matrix` as Q T Q', and `rights`, of shape (k, n), times Q. Both are overwritten and kept."""

    cdef double[:, ::1] reflectors, rights
    cdef double[::1] diagonal, beside, tau
    cdef double largest

    def __init__(self, double[:, ::1] matrix, double[:, ::1] rights):
        cdef Py_ssize_t n = matrix.shape[0], k = rights.shape[0], j
        cdef Py_ssize_t n_work = PANEL * max(n, k) + PANEL_FACTOR
        if not n or matrix.shape[1] != n or rights.shape[1] != n:
            raise ValueError("the arrays do not match")
        self.reflectors, self.rights = matrix, rights
        self.diagonal, self.beside, self.tau = np.zeros((3, n))
        cdef double* work = <double*>zeroed(n_work, sizeof(double))
        with nogil:
            tridiagonalise(n, &matrix[0, 0], &self.diagonal[0], &self.beside[0], &self.tau[0],
                           work, n_work)
            # Given no room for panels, LAPACK reflects one by one, which suits a few vectors.
            apply_reflectors(b"T", n, &matrix[0, 0], &self.tau[0], k, &rights[0, 0], work,
                             k if k < 8 else n_work)
            for j in range(n):
                self.largest = max(self.largest, self.diagonal[j] + fabs(self.beside[j]))
        release(work)

    cdef bint factor(self, double shift, double* inverses) noexcept nogil:
        """The inverse pivots of T + shift I; false if that is not positive definite."""
        cdef double pivot, carried = 0
        for j in range(self.diagonal.shape[0]):
            pivot = self.diagonal[j] + shift - carried
            if not pivot > 0:
                return False
            inverses[j] = 1 / pivot
            carried = self.beside[j] * inverses[j] * self.beside[j]
        return True

    cdef void substitute(self, const double* inverses, const double* right,
                         double* out) noexcept nogil:
        cdef Py_ssize_t n = self.diagonal.shape[0], j
        cdef double carried = 0
        for j in range(n):
            out[j] = right[j] - carried
            carried = out[j] * (self.beside[j] * inverses[j])
        carried = 0
        for j in range(n - 1, -1, -1):
            carried = out[j] = out[j] * inverses[j] - carried * (self.beside[j] * inverses[j])

    def solve(self, const double[::1] shifts):
        """Solutions of shape (n_shifts, k, n) for falling shifts; None if they would be poor."""
        cdef Py_ssize_t n = self.rights.shape[1], k = self.rights.shape[0], a, t
        cdef Py_ssize_t count = shifts.shape[0], n_work = max(n, PANEL * count * k + PANEL_FACTOR)
        array = np.empty((count, k, n))
        cdef double[:, :, ::1] out = array
        cdef double* work = <double*>zeroed(n_work, sizeof(double))
        cdef bint sound
        with nogil:
            sound = self.factor(shifts[count - 1] - self.largest / LARGEST_CONDITION, work)
            if sound:
                for a in range(count):
                    self.factor(shifts[a], work)
                    for t in range(k):
                        self.substitute(work, &self.rights[t, 0], &out[a, t, 0])
                apply_reflectors(b"N", n, &self.reflectors[0, 0], &self.tau[0], count * k,
                                 &out[0, 0, 0], work, n_work)
        release(work)
        return array if sound else None
