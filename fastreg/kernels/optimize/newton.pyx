"""Newton's direction, damped towards the gradient where the Hessian is not positive definite."""

import numpy as np

from libc.math cimport INFINITY, fabs, isfinite, sqrt
from libc.string cimport memcpy

from fastreg.kernels.blas cimport trsv
from fastreg.kernels.dispatch cimport simd
from fastreg.kernels.lapack cimport lapack_int, pivoted_cholesky
from fastreg.kernels.optimize.directions cimport Direction
from fastreg.kernels.optimize.line_search cimport Line

# Added to a unit diagonal. The least only makes up for rounding in a singular Hessian.
cdef double LEAST_DAMPING = 1e-12, MOST_DAMPING = 1e12
cdef double SMALLEST_PIVOT = 1e-14


cdef class Newton(Direction):
    """Solves `(H + damping |diag H|) d = -g`, with the least damping that has a Cholesky factor.

    `patiently(size, call)` returns `call()`, and lets Ctrl-C through meanwhile.
    """

    cdef double[:, ::1] curvature, factor
    cdef double[::1] units, steps, work
    cdef lapack_int[::1] pivots
    cdef object patiently

    def __init__(self, Py_ssize_t size, patiently):
        Direction.__init__(self, size)
        self.needs_sharp_gradients, self.patiently = True, patiently
        self.curvature, self.factor = np.zeros((2, size, size))
        self.units, self.steps = np.zeros((2, size))
        self.work, self.pivots = np.empty(2 * size), np.empty(size, np.intc)

    cdef double propose(self, Line line) except? -1 nogil:
        cdef Py_ssize_t n = self.size, i, j
        cdef double damping = 0, slope = 0
        cdef double* solution = &self.work[0]
        self.is_exact = False
        if line.objective.hessian(line.here.x, &self.curvature[0, 0]):
            line.objective.n_hessians += 1
        else:
            self.difference(line)
        for i in range(n):
            if line.is_held(i):
                self.curvature[i, :] = 0
                self.curvature[:, i] = 0
                self.curvature[i, i] = 1
            self.units[i] = 1 / sqrt(fabs(self.curvature[i, i]))
            if not isfinite(self.units[i]):
                self.units[i] = line.scales[i]
        while not self.factorise(damping):
            damping = LEAST_DAMPING if damping == 0 else damping * (1e3 if damping < 1e-4 else 4)
            if damping > MOST_DAMPING:
                return Direction.propose(self, line)
        self.is_exact = damping <= LEAST_DAMPING
        if not self.is_exact:
            self.factorise(2 * damping)  # the least might leave it nearly singular

        for i in range(n):
            j = self.pivots[i] - 1
            solution[i] = -line.here.gradient[j] / line.scales[j] * self.units[j]
        trsv(b"L", b"N", n, &self.factor[0, 0], n, solution)
        slope = -simd.dot(solution, solution, n)
        trsv(b"L", b"T", n, &self.factor[0, 0], n, solution)
        for i in range(n):
            j = self.pivots[i] - 1
            line.direction[j] = solution[i] * self.units[j] / line.scales[j]
        return slope

    cdef bint factorise(self, double damping) except -1 nogil:
        cdef Py_ssize_t n = self.size, i, j
        cdef double total = 0
        for i in range(n):
            for j in range(i, n):
                self.factor[i, j] = self.curvature[i, j] * self.units[i] * self.units[j]
                total += self.factor[i, j]
            self.factor[i, i] += damping
        if not isfinite(total):
            return False
        with gil:
            return self.patiently(n, self._has_factor)

    def _has_factor(self):
        cdef lapack_int rank, failed
        with nogil:
            failed = pivoted_cholesky(b"L", self.size, &self.factor[0, 0], &self.pivots[0], &rank,
                                      SMALLEST_PIVOT, &self.work[0])
        return not failed and rank == self.size

    cdef int difference(self, Line line) except -1 nogil:
        """Forward differences of the gradient, over a small part of each parameter's scale."""
        cdef Py_ssize_t n = self.size, i, j
        cdef double size = 1e-6 * sqrt(fabs(line.here.value)), step, wanted, least
        cdef double* x = line.trial.x
        cdef double* row
        memcpy(x, line.here.x, n * sizeof(double))
        for i in range(n):
            size += 1e-8 / n * fabs(x[i]) * sqrt(fabs(self.curvature[i, i]))
        if not isfinite(size):
            size = 0
        for i in range(n):
            if line.is_held(i):
                continue
            row, least = &self.curvature[i, 0], 1e-8 * fabs(x[i])
            wanted = max(self.steps[i], least) if self.steps[i] else 1e-6 * (fabs(x[i]) or 1.0)
            for _ in range(4):
                x[i] = line.objective.beside(i, line.here.x[i], wanted)
                step = x[i] - line.here.x[i]
                if line.objective.both_at(x, row) == INFINITY:
                    row[i], wanted = INFINITY, 0.01 * fabs(step)
                    continue
                for j in range(n):
                    row[j] = (row[j] - line.here.gradient[j] / line.scales[j]) / step
                step = fabs(step)
                wanted = max(size / sqrt(fabs(row[i])), least)
                if not wanted > 0:
                    wanted = step
                wanted = min(wanted, 1e3 * step, max(fabs(line.here.x[i]), 1))
                if 0.01 * step <= wanted <= 100 * step:
                    break
            x[i], self.steps[i] = line.here.x[i], wanted
            if row[i] == 0 == line.here.gradient[i]:  # unused, so its row is only noise
                self.curvature[i, :] = 0
        for i in range(n):
            for j in range(i):
                self.curvature[j, i] = (self.curvature[j, i] + self.curvature[i, j]) / 2
        return 0
