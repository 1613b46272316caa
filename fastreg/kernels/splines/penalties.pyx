"""Ridge regression with a penalty for each term: its REML or GCV score, and steps that lower it.

The model is `|r - Z b|² + sum(exp(rho[j]) |b[term j]|²)`. With `roots` for `exp(rho / 2)`, K is the
inverse of `I + Z'Z / outer(roots, roots)`.
"""

import numpy as np
from scipy.linalg.lapack import dsyev

from libc.math cimport INFINITY, exp, fabs, log, sqrt
from libc.stdint cimport int64_t

from fastreg.kernels.blas cimport gemm
from fastreg.kernels.dispatch cimport simd
from fastreg.kernels.lapack cimport cholesky, invert_triangle
from fastreg.kernels.scratch cimport release, zeroed

cdef enum:
    PANEL = 128
cdef double LONGEST_STEP = 4
cdef double GRID_STEP = 0.5
# With fewer penalised degrees of freedom than this, a term is on the plateau of straight lines.
cdef double PLATEAU = 0.01
# The share of r'r below which a residual sum of squares is rounding.
cdef double NOISE_FLOOR = 1e-12
cdef double FEWEST_LEFT = 1e-9


cdef class Ridges:
    """Z'Z, whose blocks on the diagonal are diagonal; Z'r; r'r; and r's degrees of freedom.

    `starts` holds each term's first coefficient, then their number. `bounds` limits each rho. The
    score loses `caution` times the log of the residual degrees of freedom.
    """

    cdef const double[:, ::1] gram
    cdef const double[::1] cross
    cdef const int64_t[::1] starts
    cdef double[:, ::1] bounds
    cdef double squares, freedom, caution
    cdef readonly Py_ssize_t n_coefs, n_terms

    def __init__(self, gram, cross, squares, freedom, starts, bounds, caution):
        self.gram, self.cross, self.starts, self.bounds = gram, cross, starts, bounds
        self.squares, self.freedom, self.caution = squares, freedom, caution
        self.n_coefs, self.n_terms = self.cross.shape[0], self.bounds.shape[0]
        if not (self.gram.shape[0] == self.gram.shape[1] == self.n_coefs == starts[self.n_terms]):
            raise ValueError("the terms do not match the cross-products")

    def search_grids(self):
        """Backfitting, in which each term takes its best rho by REML while the others stand still.

        Returns an unsolved `Trial`.
        """
        cdef Trial trial = Trial(self)
        cdef double* coef = trial.scaled
        cdef double* partial = trial.roots
        cdef double total = self.squares, spent = 0, penalty, size, old
        cdef Py_ssize_t j, i, _
        with nogil:
            for _ in range(1 if self.n_terms == 1 else 2):
                for j in range(self.n_terms):
                    penalty = exp(trial.rho[j])
                    for i in range(self.starts[j], self.starts[j + 1]):
                        size, old, coef[i] = self.gram[i, i], coef[i], 0
                        partial[i] = self.cross[i] - simd.dot(&self.gram[i, 0], coef, self.n_coefs)
                        total += old * (2 * partial[i] - (size + penalty) * old)
                    spent -= trial.edfs[j]
                    trial.rho[j] = self.best_on_grid(j, partial, total, spent, trial.edfs + j)
                    spent += trial.edfs[j]
                    penalty = exp(trial.rho[j])
                    for i in range(self.starts[j], self.starts[j + 1]):
                        coef[i] = partial[i] / (self.gram[i, i] + penalty)
                        total -= coef[i] * partial[i]
        return trial

    cdef double best_on_grid(self, Py_ssize_t j, const double* partial, double total, double spent,
                             double* best_edf) noexcept nogil:
        """Against residuals whose square is `total`, when other terms have `spent` so much edf."""
        cdef double rho = self.bounds[j, 1], best = rho, least = INFINITY
        cdef double penalty, gain, edf, volume, score, share
        cdef Py_ssize_t i
        while rho > self.bounds[j, 0] - GRID_STEP / 2:
            penalty, gain, edf, volume, score = exp(rho), 0, 0, 1, 0
            for i in range(self.starts[j], self.starts[j + 1]):
                share = 1 / (self.gram[i, i] + penalty)
                gain += partial[i] * partial[i] * share
                edf += self.gram[i, i] * share
                volume *= penalty * share
                if volume < 1e-200:
                    score, volume = score - log(volume), 1
            score += self.freedom * log(max(total - gain, 0) + NOISE_FLOOR * self.squares)
            score -= log(volume) + self.caution * log(max(self.freedom - spent - edf, FEWEST_LEFT))
            if score < least:
                best, least, best_edf[0] = rho, score, edf
            rho -= GRID_STEP
        return max(best, self.bounds[j, 0])


cdef class Trial:
    """The fit at one rho. `scaled` is `b * roots`, and the triangle `whitener` is a root of K.

    `edfs` counts each term's penalised directions, and `left` is what they leave of the freedom.
    """

    cdef Ridges ridges
    cdef readonly double rss
    cdef double penalised_rss, left, volume
    cdef double* rho
    cdef double* step
    cdef double* edfs
    cdef double* roots
    cdef double* scaled
    cdef double* whitener
    cdef double* inverse

    def __init__(self, Ridges ridges not None):
        cdef Py_ssize_t n = ridges.n_coefs, m = ridges.n_terms
        self.ridges = ridges
        self.rho = <double*>zeroed(3 * m + 2 * n * (n + 1), sizeof(double))
        self.step, self.edfs, self.roots = self.rho + m, self.rho + 2 * m, self.rho + 3 * m
        self.scaled, self.whitener = self.roots + n, self.roots + 2 * n
        self.inverse = self.whitener + n * n

    def __dealloc__(self):
        release(self.rho)

    def solve(self):
        """False if rounding has left the system indefinite."""
        cdef bint solved
        with nogil:
            solved = self.invert()
            if solved:
                self.measure()
        return solved

    cdef bint invert(self) noexcept nogil:
        cdef Py_ssize_t n = self.ridges.n_coefs, i, j, k, stop
        cdef double* triangle = self.whitener
        for j in range(self.ridges.n_terms):
            for i in range(self.ridges.starts[j], self.ridges.starts[j + 1]):
                self.roots[i] = exp(self.rho[j] / 2)
        for i in range(n):
            self.scaled[i] = 1 / self.roots[i]
            for k in range(i + 1):
                triangle[i * n + k] = self.ridges.gram[i, k] * self.scaled[k] * self.scaled[i]
            triangle[i * n + i] += 1
        if cholesky(b"U", n, triangle, n):
            return False
        self.volume = 0
        for i in range(n):
            self.volume += 2 * log(triangle[i * n + i])
        invert_triangle(b"U", n, triangle, n)
        for j in range((n + PANEL - 1) // PANEL):
            i, stop = j * PANEL, min((j + 1) * PANEL, n)
            gemm(b"N", b"T", stop, stop - i, n - i, 1, triangle + i * n, n, triangle + i * n + i, n,
                 0, self.inverse + i * n, n)
        for i in range(n):
            for k in range(i):
                self.inverse[k * n + i] = self.inverse[i * n + k]
        return True

    cdef void measure(self) noexcept nogil:
        cdef Py_ssize_t n = self.ridges.n_coefs, i, j, k
        cdef double* values = self.scaled
        cdef double explained = 0, value
        for i in range(n):
            values[i] = self.ridges.cross[i] / self.roots[i]
        for i in reversed(range(n)):
            values[i] = simd.dot(self.whitener + i * n, values, i + 1)
            explained += values[i] * values[i]
        for i in range(n):
            value, values[i] = values[i], 0
            for k in range(i + 1):
                values[k] += value * self.whitener[i * n + k]
        self.penalised_rss = max(self.ridges.squares - explained, 0)
        self.rss = max(self.penalised_rss - simd.dot(values, values, n), 0)
        self.left = self.ridges.freedom
        for j in range(self.ridges.n_terms):
            self.edfs[j] = 0
            for i in range(self.ridges.starts[j], self.ridges.starts[j + 1]):
                self.edfs[j] += 1 - self.inverse[i * n + i]
            self.left -= self.edfs[j]

    cdef double floored(self, double squares) noexcept nogil:
        return squares + NOISE_FLOOR * self.ridges.squares

    cdef double weight_of_left(self, bint by_gcv) noexcept nogil:
        return self.ridges.caution + 2 * by_gcv * self.ridges.freedom

    def score(self, bint by_gcv):
        """Minus twice the restricted log-likelihood, or the log of GCV on the same scale."""
        cdef double freedom = self.ridges.freedom
        cdef double spending = -self.weight_of_left(by_gcv) * log(max(self.left, FEWEST_LEFT))
        if not by_gcv:
            return freedom * log(self.floored(self.penalised_rss)) + self.volume + spending
        if self.left < min(1.0, freedom / 2):
            return INFINITY
        return freedom * log(self.floored(self.rss)) + spending

    @property
    def rounding(self):
        """Of the score."""
        return 2e-15 * self.ridges.freedom * self.ridges.squares / self.floored(self.rss) + 1e-11

    def derivatives(self, bint by_gcv):
        """The Hessian of the score in rho, with the gradient as a last row."""
        cdef Py_ssize_t n = self.ridges.n_coefs, m = self.ridges.n_terms
        cdef bint needs_square = self.weight_of_left(by_gcv) > 0
        out = np.zeros((m + 1, m))
        cdef double[:, ::1] found = out
        cdef double* work = <double*>zeroed((m + 1) * (n + m) + needs_square * n * n,
                                            sizeof(double))
        cdef double* energies = work + (m + 1) * n
        with nogil:
            self.block_sums(self.inverse, energies)
            self.add_misfit(by_gcv, energies, work, energies + m * m, &found[0, 0])
            if needs_square:
                self.add_spending(by_gcv, energies, work, energies + m * (m + 1), &found[0, 0])
        release(work)
        return out

    cdef inline double over(self, Py_ssize_t term, const double* a, const double* b) noexcept nogil:
        cdef Py_ssize_t start = self.ridges.starts[term]
        return simd.dot(a + start, b + start, self.ridges.starts[term + 1] - start)

    cdef void block_sums(self, const double* matrix, double* out) noexcept nogil:
        """Of K times a symmetric matrix, entry by entry."""
        cdef Py_ssize_t n = self.ridges.n_coefs, m = self.ridges.n_terms, a, b, i
        cdef double total
        for a in range(m):
            for b in range(a + 1):
                total = 0
                for i in range(self.ridges.starts[a], self.ridges.starts[a + 1]):
                    total += self.over(b, self.inverse + i * n, matrix + i * n)
                out[a * m + b] = out[b * m + a] = total

    cdef void add_misfit(self, bint by_gcv, const double* energies, double* moves, double* slopes,
                         double* out) noexcept nogil:
        """The derivatives of all but the part of the score that depends on `left`."""
        cdef Py_ssize_t n = self.ridges.n_coefs, m = self.ridges.n_terms, a, b, i
        cdef double freedom = self.ridges.freedom, curve
        cdef double total = self.floored(self.rss if by_gcv else self.penalised_rss)
        # Row a of `moves` is minus the derivative of `scaled` in rho[a]; the last is their sum.
        cdef double* summed = moves + m * n
        for i in range(n):
            for a in range(m):
                moves[a * n + i] = self.over(a, self.inverse + i * n, self.scaled)
                summed[i] += moves[a * n + i]
        for a in range(m):
            slopes[a] = (1 + by_gcv) * self.over(a, summed if by_gcv else self.scaled, self.scaled)
        for a in range(m):
            for b in range(m):
                curve = -2 * self.over(a, self.scaled, moves + b * n)
                if by_gcv:
                    curve = -curve - 2 * (simd.dot(moves + a * n, moves + b * n, n)
                                          + self.over(a, summed, moves + b * n)
                                          + self.over(b, summed, moves + a * n))
                curve += (a == b) * slopes[a] - slopes[a] / total * slopes[b]
                out[a * m + b] = freedom * curve / total - (not by_gcv) * energies[a * m + b]
            out[m * m + a] = freedom * slopes[a] / total
            if not by_gcv:
                out[a * m + a] += self.trace(a)
                out[m * m + a] -= self.edfs[a]

    cdef void add_spending(self, bint by_gcv, const double* energies, double* work, double* square,
                           double* out) noexcept nogil:
        cdef Py_ssize_t n = self.ridges.n_coefs, m = self.ridges.n_terms, a, b
        cdef double left = max(self.left, FEWEST_LEFT), weight = self.weight_of_left(by_gcv) / left
        cdef double* slopes = work + m * m
        gemm(b"N", b"N", n, n, n, 1, self.inverse, n, self.inverse, n, 0, square, n)
        self.block_sums(square, work)
        for a in range(m):
            slopes[a] = self.trace(a)
            for b in range(m):
                slopes[a] -= energies[a * m + b]
        for a in range(m):
            out[m * m + a] -= weight * slopes[a]
            for b in range(m):
                out[a * m + b] -= weight * (2 * (work[a * m + b] - energies[a * m + b])
                                            + (a == b) * slopes[a] - slopes[a] * slopes[b] / left)

    cdef inline double trace(self, Py_ssize_t term) noexcept nogil:
        return self.ridges.starts[term + 1] - self.ridges.starts[term] - self.edfs[term]

    def plan_step(self, derivatives):
        """Find Newton's step, made to descend; return the fall that it promises, and its length.

        `derivatives` is overwritten.
        """
        cdef double[:, ::1] found = derivatives
        cdef Py_ssize_t m = self.ridges.n_terms, a, b
        cdef double* gradient = &found[m, 0]
        cdef double[::1] scales = np.empty(m)
        cdef double along, promise = 0, length = 0
        for a in range(m):
            # Curvature fades with the gradient on the plateaus, so each rho has its own scale.
            scales[a] = 1 / sqrt(max(fabs(found[a, a]), fabs(gradient[a]) / LONGEST_STEP) + 1e-14)
            if ((self.rho[a] >= self.ridges.bounds[a, 1] and gradient[a] <= 0)
                    or (self.rho[a] <= self.ridges.bounds[a, 0] and gradient[a] >= 0)):
                scales[a] = 0
            gradient[a] *= scales[a]
            self.step[a] = 0
        for a in range(m):
            for b in range(m):
                found[a, b] *= scales[a] * scales[b]
        cdef const double[::1] values
        cdef const double[::1, :] vectors
        values, vectors, _ = dsyev(derivatives[:m])
        for b in range(m):
            along = simd.dot(gradient, &vectors[0, b], m)
            promise += along * along / max(fabs(values[b]), 1e-3)
            for a in range(m):
                self.step[a] -= along / max(fabs(values[b]), 1e-3) * vectors[a, b] * scales[a]
        for a in range(m):
            length = max(length, fabs(self.step[a]))
        for a in range(m):
            self.step[a] /= max(1.0, length / LONGEST_STEP)
        return promise, length

    def moved(self, double share, bint leaps=False):
        """An unsolved trial, this share of the step away.

        On a plateau Newton's steps have length one, and would be many; `leaps` crosses it at once.
        """
        cdef Trial trial = Trial(self.ridges)
        cdef double step, edf
        for j in range(self.ridges.n_terms):
            step, edf = share * self.step[j], max(self.edfs[j], 1e-12)
            if leaps and edf < PLATEAU and fabs(step) > 0.9:
                step = INFINITY if step > 0 else log(edf / PLATEAU) - 1
            trial.rho[j] = min(max(self.rho[j] + step, self.ridges.bounds[j, 0]),
                               self.ridges.bounds[j, 1])
        return trial

    def stiffen(self):
        """Raise every penalty, and its bounds with it."""
        for j in range(self.ridges.n_terms):
            self.rho[j] += LONGEST_STEP
            self.ridges.bounds[j, 0] = self.rho[j]
            self.ridges.bounds[j, 1] = max(self.ridges.bounds[j, 1], self.rho[j])

    def results(self):
        """Rows of rho, `tr(F)` and `2 tr(F) - tr(F²)` for each term; and a matrix whose first row
        is b, and whose others are a root of its covariance over sigma².
        """
        cdef Py_ssize_t n = self.ridges.n_coefs, i, j, k
        arrays = np.empty((3, self.ridges.n_terms)), np.empty((n + 1, n))
        cdef double[:, ::1] by_term = arrays[0], estimates = arrays[1]
        for j in range(self.ridges.n_terms):
            by_term[0, j], by_term[1, j], by_term[2, j] = self.rho[j], self.edfs[j], 0
            for i in range(self.ridges.starts[j], self.ridges.starts[j + 1]):
                by_term[2, j] += 1 - simd.dot(self.inverse + i * n, self.inverse + i * n, n)
        for i in range(n + 1):
            for k in range(n):  # `scaled` lies just before the whitener
                estimates[i, k] = self.scaled[i * n + k] / self.roots[k]
        return arrays
