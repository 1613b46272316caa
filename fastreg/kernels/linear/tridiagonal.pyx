"""Solves one symmetric system for many shifts of its diagonal, without its eigenvectors."""

import numpy as np

from libc.math cimport NAN, fabs
from libc.string cimport memcpy

from fastreg.kernels.cholesky cimport loops
from fastreg.kernels.fresh cimport values_of
from fastreg.kernels.lapack cimport apply_reflectors, tridiagonal_eigenvalues, tridiagonalise
from fastreg.kernels.scratch cimport release, zeroed

cdef object empty = np.empty, zeros = np.zeros

# The reduction errs by 1e-16 of the largest eigenvalue, which must be small beside the least.
cdef double LARGEST_CONDITION = 1e7
# A residual sum below this share of what cancelled to leave it has fewer than ten digits.
cdef double TIGHT_FIT = 1e-5
cdef enum:
    PANEL = 32
    PANEL_FACTOR = 65 * 64  # the room that LAPACK wants for a panel's triangular factor
    SHIFTS_AT_ONCE = 64


cdef class Tridiagonal:
    """`matrix` as Q T Q', and `rights`, of shape (k, n), times Q. Both are overwritten and kept."""

    cdef object owners
    cdef Py_ssize_t n, k
    cdef double* reflectors
    cdef double* rights
    cdef double* diagonal
    cdef double* beside
    cdef double* tau
    cdef double largest

    def __init__(self, double[:, ::1] matrix, double[:, ::1] rights):
        self.n, self.k, self.owners = matrix.shape[0], rights.shape[0], (matrix, rights)
        if not self.n or matrix.shape[1] != self.n or rights.shape[1] != self.n:
            raise ValueError("the arrays do not match")
        self.reflectors, self.rights = &matrix[0, 0], &rights[0, 0]
        self.reduce()

    def __dealloc__(self):
        release(self.diagonal)

    cdef int reduce(self) except -1:
        cdef Py_ssize_t n = self.n, k = self.k, j
        cdef Py_ssize_t n_work = max(n, k) if n <= PANEL else PANEL * max(n, k) + PANEL_FACTOR
        self.diagonal = <double*>zeroed(3 * n, sizeof(double))
        self.beside, self.tau = self.diagonal + n, self.diagonal + 2 * n
        cdef double* work = <double*>zeroed(n_work, sizeof(double))
        with nogil:
            tridiagonalise(n, self.reflectors, self.diagonal, self.beside, self.tau, work, n_work)
            # Given no room for panels, LAPACK reflects one by one, which suits a few vectors.
            apply_reflectors(b"T", n, self.reflectors, self.tau, k, self.rights, work,
                             k if k < 8 else n_work)
            for j in range(n):
                self.largest = max(self.largest, self.diagonal[j] + fabs(self.beside[j]))
        release(work)
        return 0

    def eigenvalues(self):
        """Rising, and good to 1e-16 of the largest; NaN if they do not converge."""
        array = empty(2 * self.n)
        cdef double* bands = values_of(array)
        with nogil:
            memcpy(bands, self.diagonal, 2 * self.n * sizeof(double))
            for j in range(self.n if tridiagonal_eigenvalues(self.n, bands, bands + self.n) else 0):
                bands[j] = NAN
        return array[:self.n]

    cdef void factor(self, const double* shifts, Py_ssize_t count, double* inverses) noexcept nogil:
        """The inverse pivots of T + shift I, with a column for each shift."""
        cdef Py_ssize_t j, a
        cdef double diagonal, beside
        for a in range(count):
            inverses[a] = 1 / (self.diagonal[0] + shifts[a])
        for j in range(1, self.n):
            diagonal, beside = self.diagonal[j], self.beside[j - 1]
            for a in range(count):
                inverses[count + a] = 1 / (diagonal + shifts[a] - beside * inverses[a] * beside)
            inverses += count

    cdef void substitute(self, const double* inverses, Py_ssize_t count, const double* right,
                         double* out) noexcept nogil:
        """`out` is laid out as `inverses` are."""
        cdef Py_ssize_t j, at
        cdef double value, beside
        for at in range(count):
            out[at] = right[0] * inverses[at]
        for j in range(1, self.n):
            value, beside = right[j], self.beside[j - 1]
            for at in range(j * count, (j + 1) * count):
                out[at] = (value - beside * out[at - count]) * inverses[at]
        for j in range(self.n - 2, -1, -1):
            beside = self.beside[j]
            for at in range(j * count, (j + 1) * count):
                out[at] -= beside * inverses[at] * out[at + count]

    cdef void reflect(self, double* columns, Py_ssize_t count, double* along) noexcept nogil:
        """Multiply by Q, where LAPACK would spend its time in calls."""
        cdef Py_ssize_t n = self.n, i, j, a
        cdef double* row
        cdef double factor
        cdef double[PANEL] vector
        for j in range(n - 2, -1, -1):
            memcpy(vector, self.reflectors + j * n, n * sizeof(double))
            vector[j + 1] = 1
            loops.combine_rows(vector + j + 1, columns + (j + 1) * count, n - j - 1, count, along)
            for i in range(j + 1, n):
                row, factor = columns + i * count, self.tau[j] * vector[i]
                for a in range(count):
                    row[a] -= factor * along[a]

    def solve(self, const double[::1] shifts):
        """Solutions of shape (n_shifts, k, n) for each shift; None if they would be poor."""
        array = empty((shifts.shape[0], self.k, self.n))
        return array if self.fill(&shifts[0], shifts.shape[0], values_of(array)) else None

    cdef int fill(self, const double* shifts, Py_ssize_t n_shifts, double* out) except -1:
        cdef Py_ssize_t n = self.n, k = self.k, first = 0, count, a, t, j
        cdef Py_ssize_t n_work = 0 if n <= PANEL else PANEL * n_shifts * k + PANEL_FACTOR
        cdef double* work = <double*>zeroed(max(n_work, (2 * n + 1) * SHIFTS_AT_ONCE),
                                            sizeof(double))
        cdef double* columns = work + n * SHIFTS_AT_ONCE
        cdef double least = shifts[0]
        cdef bint sound = True
        with nogil:
            for a in range(n_shifts):
                least = min(least, shifts[a])
            least -= self.largest / LARGEST_CONDITION
            self.factor(&least, 1, work)
            for j in range(n):
                sound &= work[j] > 0 and 1 / work[j] > 0
            while sound and first < n_shifts:
                count = min(SHIFTS_AT_ONCE, n_shifts - first)
                self.factor(shifts + first, count, work)
                for t in range(k):
                    self.substitute(work, count, self.rights + t * n, columns)
                    if not n_work:
                        self.reflect(columns, count, columns + n * SHIFTS_AT_ONCE)
                    for j in range(n):
                        for a in range(count):
                            out[((first + a) * k + t) * n + j] = columns[j * count + a]
                first += count
            if sound and n_work:
                apply_reflectors(b"N", n, self.reflectors, self.tau, n_shifts * k, out, work,
                                 n_work)
        release(work)
        return sound


cdef class RidgeSystem(Tridiagonal):
    """The `system` of `sums.normal_equations`, for the penalty `|units * coef|²`."""

    cdef const double[:, :, ::1] system
    cdef double* scales  # of each feature: one over its unit, or zero if it is constant

    def __init__(self, const double[:, :, ::1] system, const double[::1] units):
        cdef Py_ssize_t size = system.shape[1], p = system.shape[2] - 1, i, j
        if not 0 < p < size or (units is not None and units.shape[0] != p):
            raise ValueError("the arrays do not match")
        self.n, self.k, self.system, self.owners = p, size - p, system, empty((size + 1, p))
        cdef double* cells = values_of(self.owners)
        cdef double scale
        self.reflectors, self.rights, self.scales = cells, cells + p * p, cells + size * p
        for j in range(p):
            self.scales[j] = (system[0, j, j] > 0) / (1.0 if units is None else units[j])
        for j in range(size):
            scale = self.scales[j] if j < p else 1
            for i in range(p):
                cells[j * p + i] = system[0, j, i] * self.scales[i] * scale
        self.reduce()

    def path(self, const double[::1] alphas, const double[:, :] origins, double largest_eigenvalue):
        """Coefficients, intercepts and residual sums; None if any of them would be poor."""
        cdef Py_ssize_t count = alphas.shape[0], p = self.n, k = self.k, a, t, j
        if not origins.shape[0] or origins.shape[1] != p + k:
            raise ValueError("the arrays do not match")
        arrays = empty((count, k, p)), empty((count, k)), empty((count, k))
        cdef double* coef = values_of(arrays[0])
        cdef double* intercepts = values_of(arrays[1])
        cdef double* rss = values_of(arrays[2])
        cdef double size, explained, offset
        if not self.fill(&alphas[0], count, coef):
            return None
        for a in range(count):
            for t in range(k):
                size = explained = offset = 0
                for j in range(p):
                    size += coef[j] * coef[j]
                    coef[j] *= self.scales[j]
                    explained += coef[j] * self.system[0, p + t, j]
                    offset += coef[j] * origins[0, j]
                intercepts[a * k + t] = origins[0, p + t] - offset
                rss[a * k + t] = self.system[0, p + t, p] - explained - alphas[a] * size
                if not rss[a * k + t] >= TIGHT_FIT * largest_eigenvalue * size:
                    return None
                coef += p
        return arrays


def hat_traces(const double[:] values, const double[::1] alphas):
    """The sum of `values / (values + alpha)` for each alpha."""
    array = zeros(alphas.shape[0])
    cdef double* traces = values_of(array)
    cdef double value
    for j in range(values.shape[0]):
        value = values[j]
        for a in range(alphas.shape[0] if value > 0 else 0):
            traces[a] += value / (value + alphas[a])
    return array
