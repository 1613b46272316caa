"""Solves one symmetric system for many shifts of its diagonal, without its eigenvectors."""

import numpy as np

from libc.math cimport fabs

from fastreg.kernels.dispatch cimport simd
from fastreg.kernels.lapack cimport apply_reflectors, tridiagonal_eigenvalues, tridiagonalise
from fastreg.kernels.scratch cimport release, zeroed

# The reduction errs by 1e-16 of the largest eigenvalue, which must be small beside the least.
cdef double LARGEST_CONDITION = 1e7
# A residual sum below this share of what cancelled to leave it has fewer than ten digits.
cdef double TIGHT_FIT = 1e-5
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

    def eigenvalues(self):
        """Rising, and good to 1e-16 of the largest; NaN if they do not converge."""
        array = np.array((self.diagonal.base, self.beside.base))
        cdef double[:, ::1] bands = array
        cdef int failures
        with nogil:
            failures = tridiagonal_eigenvalues(bands.shape[1], &bands[0, 0], &bands[1, 0])
        return array[0] * np.nan if failures else array[0]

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
        """Solutions of shape (n_shifts, k, n) for each shift; None if they would be poor."""
        cdef Py_ssize_t n = self.rights.shape[1], k = self.rights.shape[0], a, t
        cdef Py_ssize_t count = shifts.shape[0], n_work = max(n, PANEL * count * k + PANEL_FACTOR)
        array = np.empty((count, k, n))
        cdef double[:, :, ::1] out = array
        cdef double* work = <double*>zeroed(n_work, sizeof(double))
        cdef double least = shifts[0]
        cdef bint sound
        with nogil:
            for a in range(count):
                least = min(least, shifts[a])
            sound = self.factor(least - self.largest / LARGEST_CONDITION, work)
            if sound:
                for a in range(count):
                    self.factor(shifts[a], work)
                    for t in range(k):
                        self.substitute(work, &self.rights[t, 0], &out[a, t, 0])
                apply_reflectors(b"N", n, &self.reflectors[0, 0], &self.tau[0], count * k,
                                 &out[0, 0, 0], work, n_work if n > PANEL else count * k)
        release(work)
        return array if sound else None


def hat_traces(const double[:] values, const double[::1] alphas):
    """The sum of `values / (values + alpha)` for each alpha."""
    array = np.zeros(alphas.shape[0])
    cdef double[::1] traces = array
    cdef double value
    for j in range(values.shape[0]):
        value = values[j]
        for a in range(alphas.shape[0] if value > 0 else 0):
            traces[a] += value / (value + alphas[a])
    return array


def penalised_rss(const double[:] squares, const double[:, ::1] cross, const double[::1] alphas,
                  const double[:, :, ::1] coefs, double largest_eigenvalue):
    """The residual sums of ridge solutions, from y'y and X'y; None if too much of them cancels."""
    cdef Py_ssize_t k = squares.shape[0], p = cross.shape[1], a, t
    if (coefs.shape[0], coefs.shape[1], coefs.shape[2], cross.shape[0]) != (len(alphas), k, p, k):
        raise ValueError("the arrays do not match")
    array = np.empty((alphas.shape[0], k))
    cdef double[:, ::1] rss = array
    cdef double size
    for a in range(alphas.shape[0]):
        for t in range(k):
            size = simd.dot(&coefs[a, t, 0], &coefs[a, t, 0], p)
            rss[a, t] = squares[t] - simd.dot(&coefs[a, t, 0], &cross[t, 0], p) - alphas[a] * size
            if not rss[a, t] >= TIGHT_FIT * largest_eigenvalue * size:
                return None
    return array
