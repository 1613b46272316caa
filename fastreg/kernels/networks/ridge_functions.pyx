"""A sum of penalised splines of projections, for finding the directions of projection pursuit.

A block of rows holds uncorrelated features of unit variance and then y, one to a line.
"""

import numpy as np

from cpython.exc cimport PyErr_CheckSignals
from libc.math cimport INFINITY, fabs, log, sqrt
from libc.string cimport memcpy, memset

from fastreg.kernels.basis.b_splines import spline_tables

from fastreg.kernels.blas cimport trsv
from fastreg.kernels.dispatch cimport FR_COLUMN_SLACK, FR_ROW_STEP, fr_upcoming, simd
from fastreg.kernels.lapack cimport cholesky, invert_triangle
from fastreg.kernels.optimize.objective cimport first_cell
from fastreg.kernels.padding cimport aligned, padded
from fastreg.kernels.scratch cimport release, zeroed

cdef Py_ssize_t BLOCK_ROWS = 128, KNOT_SAMPLE = 256
cdef double CLOSEST_KNOTS = 3e-3
# For each unit of weight, on a span of one. The heaviest leaves a straight line.
cdef double LIGHTEST = 1e-13, FIRST_PENALTY = 1e-5, HEAVIEST_START = 1e-3, HEAVIEST = 1
cdef int MOST_STEPS = 40, MOST_UPDATES = 30
# Changes in twice the log-likelihood, and in degrees of freedom, that are not worth another step.
cdef double SMALL_GAIN = 0.02, SMALL_FREEDOM = 0.05
# Unexplained shares of y's variance below this are all alike.
cdef double FLOOR = 1e-9
EXACT = FLOOR

cdef enum:
    N_STEPS = 10  # between two deviations below the mean and two above


def stepwise_gains(const double[:, ::1] projections, const double[::1] y,
                   const double[::1] weights):
    """The weighted squares of y that a step function of each standardised projection explains."""
    cdef Py_ssize_t n = y.shape[0], line, r, step
    if not projections.shape[1] == weights.shape[0] == n:
        raise ValueError("the projections do not match y")
    cdef double[N_STEPS][2] sums
    cdef double least = 0, place
    for r in range(n):
        least = max(least, FLOOR * weights[r])
    gains = np.zeros(projections.shape[0])
    cdef double* out = first_cell(gains)
    for line in range(projections.shape[0]):
        memset(sums, 0, sizeof(sums))
        for r in range(n):
            place = (projections[line, r] + 2) * (N_STEPS / 4.0)
            step = <Py_ssize_t>min(place, N_STEPS - 1) if place > 0 else 0
            sums[step][0] += weights[r] * y[r]
            sums[step][1] += weights[r]
        for step in range(N_STEPS):
            out[line] += sums[step][0] ** 2 / (sums[step][1] + least)
    return gains


cdef class RidgeFunctions:
    """`rows` has `projections(directions)`, `total(kernel, size)` and the counts of its rows.

    `state` holds each term's spline coefficients, and then each term's direction. `slack`
    multiplies the changes that are too small to go on for.
    """

    cdef object rows, sums
    cdef Py_ssize_t n_terms, rank, n_knots, width, n_curve, size
    cdef double n_obs, weight, squares, slack
    cdef double[::1] state, before, step, penalties
    cdef double[:, ::1] knots
    # For each term and piece: an origin, a scale, and the coefficients [power][function].
    cdef double[:, :, ::1] pieces
    cdef double[:, ::1] roughness  # [a, k] is the entry (a, a + k) of a band matrix
    cdef double[::1] system
    cdef readonly double rss, edf

    def __init__(self, rows, const double[:, ::1] directions, Py_ssize_t n_knots, double slack):
        self.n_terms, self.rank = directions.shape[0], directions.shape[1]
        if n_knots < 2 or not self.n_terms * self.rank:
            raise ValueError("there must be knots and directions")
        self.rows, self.n_knots, self.width, self.slack = rows, n_knots, n_knots + 2, slack
        self.n_obs, self.weight, self.squares = rows.n_obs, rows.weight, rows.squares
        self.n_curve = self.n_terms * self.width
        self.size = self.n_curve + self.n_terms * self.rank
        self.state, self.before, self.step = np.zeros((3, self.size))
        memcpy(&self.state[self.n_curve], &directions[0, 0], self.n_terms * self.rank * 8)
        self.penalties = np.full(self.n_terms, FIRST_PENALTY * self.weight)
        self.knots = np.zeros((self.n_terms, n_knots))
        self.pieces = np.zeros((self.n_terms, n_knots + 1, 18))
        self.roughness, self.system = np.empty((self.n_curve, 4)), np.empty(self.size * self.size)

    @property
    def directions(self):
        directions = np.empty((self.n_terms, self.rank))
        memcpy(first_cell(directions), &self.state[self.n_curve], self.n_terms * self.rank * 8)
        return directions

    cdef void place_knots(self, Py_ssize_t term, const double[::1] points) noexcept:
        """Evenly, in the mean of the rank among the sorted points and the share of their range."""
        cdef Py_ssize_t last = points.shape[0] - 1, count = self.n_knots, at = 0, k
        cdef double low = points[0], span = (points[last] - low) or 1.0, wanted, here, ahead
        cdef double gap = span * min(CLOSEST_KNOTS, 0.5 / count)
        cdef double* knot = &self.knots[term, 0]
        knot[0], knot[count - 1] = low, low + span
        for k in range(1, count - 1):
            wanted, knot[k] = 2.0 * k / (count - 1), low + span * k / (count - 1)
            while at < last:
                here = <double>at / last + (points[at] - low) / span
                ahead = (at + 1.0) / last + (points[at + 1] - low) / span
                if ahead >= wanted:
                    knot[k] = points[at] + (points[at + 1] - points[at]) * (
                        (wanted - here) / (ahead - here))
                    break
                at += 1
            knot[k] = min(max(knot[k], knot[k - 1] + gap), low + span - (count - 1 - k) * gap)

    cdef int tabulate(self, Py_ssize_t term) except -1:
        """The B-splines on the knots, and the integral of f''² on a span of one."""
        origins, scales, coefs = spline_tables(self.knots[term], 3, False, 0)[:3]
        cdef double cube = (self.knots[term, self.n_knots - 1] - self.knots[term, 0]) ** 3, factor
        cdef const double* tables[3]
        cdef double* piece
        cdef Py_ssize_t at, a, b
        tables[:] = first_cell(origins), first_cell(scales), first_cell(coefs)
        memset(&self.roughness[term * self.width, 0], 0, 4 * self.width * sizeof(double))
        for at in range(self.n_knots + 1):
            piece = &self.pieces[term, at, 0]
            piece[0], piece[1] = tables[0][at], tables[1][at]
            memcpy(piece + 2, tables[2] + 16 * at, 16 * sizeof(double))
            factor = cube * piece[1] ** 3
            for a in range(4 if 0 < at < self.n_knots else 0):
                for b in range(a, 4):
                    self.roughness[term * self.width + at - 1 + a, b - a] += factor * (
                        (2 * piece[10 + a] + 3 * piece[14 + a])
                        * (2 * piece[10 + b] + 3 * piece[14 + b])
                        + 3 * piece[14 + a] * piece[14 + b])
        return 0

    cdef inline double evaluate(self, Py_ssize_t term, double z, double* values, double* slope,
                                Py_ssize_t* first) noexcept nogil:
        """One curve, which goes on straight beyond its knots; with its slope and its splines."""
        cdef const double* knot = &self.knots[term, 0]
        cdef Py_ssize_t at = 0, k
        for k in range(self.n_knots):
            at += z >= knot[k]
        cdef const double* piece = &self.pieces[term, at, 0]
        cdef const double* c = piece + 2
        cdef double t = (z - piece[0]) * piece[1], total = 0, rise = 0, weight
        first[0] = term * self.width + min(max(at - 1, 0), self.n_knots - 2)
        for k in range(4):
            weight = self.state[first[0] + k]
            values[k] = c[k] + t * (c[4 + k] + t * (c[8 + k] + t * c[12 + k]))
            total += weight * values[k]
            rise += weight * (c[4 + k] + t * (2 * c[8 + k] + 3 * t * c[12 + k]))
        slope[0] = rise * piece[1]
        return total

    def effects(self, const double[:, ::1] projections):
        """Each curve at its line of `projections`."""
        if projections.shape[0] != self.n_terms:
            raise ValueError("projections do not match the terms")
        cdef double values[4]
        cdef double slope
        cdef Py_ssize_t term, r, first
        effects = np.empty((self.n_terms, projections.shape[1]))
        cdef double[:, ::1] out = effects
        for term in range(self.n_terms):
            for r in range(out.shape[1]):
                out[term, r] = self.evaluate(term, projections[term, r], values, &slope, &first)
        return effects

    def products(self, const double[:, :] block, const double[::1] roots, Py_ssize_t size):
        """The lower cross-products of `size` derivatives in `state`, and then the residual."""
        cdef Py_ssize_t n = block.shape[1], ld = BLOCK_ROWS + 8
        cdef Py_ssize_t ld_sums = size + 1 + FR_COLUMN_SLACK
        if (block.shape[0] != self.rank + 1 or roots.shape[0] != n
                or size not in (self.n_curve, self.size) or n > 1 and block.strides[1] != 8):
            raise ValueError("the block does not match the terms")
        sums = np.zeros((ld_sums, ld_sums))
        cdef double* totals = first_cell(sums)
        cdef void* memory = zeroed((ld_sums + 1) * ld + 8, sizeof(double))
        cdef double* z = aligned(memory)
        cdef double* columns = z + ld
        cdef double* residuals = columns + size * ld
        cdef double* column
        cdef const double* feature
        cdef double values[4]
        cdef double slope
        cdef Py_ssize_t start = 0, count, term, first, j, r
        cdef fr_upcoming nothing = fr_upcoming(NULL, 0, 0)
        with nogil:
            while start < n:
                count = min(BLOCK_ROWS, n - start)
                if start:
                    memset(columns, 0, (self.n_curve if count == BLOCK_ROWS else size + 1) * ld * 8)
                for r in range(count):
                    residuals[r] = roots[start + r] * block[self.rank, start + r]
                for term in range(self.n_terms):
                    memset(z, 0, count * sizeof(double))
                    for j in range(self.rank):
                        slope = self.state[self.n_curve + term * self.rank + j]
                        feature = &block[j, start]
                        for r in range(count):
                            z[r] += slope * feature[r]
                    for r in range(count):
                        residuals[r] -= roots[start + r] * self.evaluate(term, z[r], values, &slope,
                                                                         &first)
                        for j in range(4):
                            columns[(first + j) * ld + r] = roots[start + r] * values[j]
                        z[r] = roots[start + r] * slope
                    for j in range(self.rank if size > self.n_curve else 0):
                        column = columns + (self.n_curve + term * self.rank + j) * ld
                        feature = &block[j, start]
                        for r in range(count):
                            column[r] = z[r] * feature[r]
                simd.gram(columns, ld, padded(count, FR_ROW_STEP), size + 1, size + 1, totals,
                          ld_sums, &nothing)
                start += BLOCK_ROWS
            release(memory)
        return sums

    cdef const double* linearise(self, Py_ssize_t size) except NULL:
        PyErr_CheckSignals()
        self.sums = self.rows.total(self.products, size)
        return first_cell(self.sums)

    cdef double bending(self, Py_ssize_t term) noexcept:
        cdef Py_ssize_t a, k
        cdef double total = 0
        for a in range(term * self.width, (term + 1) * self.width):
            for k in range(min(4, self.n_curve - a)):
                total += (2 if k else 1) * self.roughness[a, k] * self.state[a] * self.state[a + k]
        return max(total, 0)

    cdef bint solve(self, const double* sums, Py_ssize_t size, double damping) noexcept:
        """Leave the penalised Gauss-Newton step in `step`, and its gradient in `before`."""
        cdef Py_ssize_t ld = size + 1 + FR_COLUMN_SLACK, term, first, a, b
        cdef double* system = &self.system[0]
        cdef double entry, scale, penalty
        for a in range(size):
            self.before[a] = sums[size * ld + a]
            for b in range(a, size):
                system[a * size + b] = sums[b * ld + a]
        for a in range(self.n_curve):
            penalty = self.penalties[a // self.width]
            for b in range(a, min(a + 4, self.n_curve)):
                entry = penalty * self.roughness[a, b - a]
                system[a * size + b] += entry
                self.before[a] -= entry * self.state[b]
                self.before[b] -= entry * self.state[a] if b > a else 0
            system[a * size + a] += 1e-13 * system[a * size + a] + 0.1 * FLOOR * self.weight
            if a and not a % self.width:  # the first term holds the constant
                system[a * size + a] += self.weight
        for term in range(self.n_terms if size > self.n_curve else 0):
            first, scale = self.n_curve + term * self.rank, FLOOR * self.squares
            for a in range(first, first + self.rank):
                scale += system[a * size + a] / self.rank
            # A direction keeps its length, so a step along it is ruled out.
            for a in range(first, first + self.rank):
                system[a * size + a] += scale * damping
                for b in range(a, first + self.rank):
                    system[a * size + b] += 1e6 * scale * self.state[a] * self.state[b]
        with nogil:
            if cholesky(b"L", size, system, size):
                return False
            memcpy(&self.step[0], &self.before[0], size * sizeof(double))
            trsv(b"L", b"N", size, system, size, &self.step[0])
            trsv(b"L", b"T", size, system, size, &self.step[0])
        return True

    def smooth(self):
        """Place the knots, and fit the curves by REML with the updates of Fellner and Schall."""
        cdef Py_ssize_t size = self.n_curve, ld = size + 1 + FR_COLUMN_SLACK, term, a, b
        projections = self.rows.projections(self.directions)
        if (stride := projections.shape[1] // KNOT_SAMPLE) > 1:
            ends = projections.min(axis=1), projections.max(axis=1)
            projections = np.column_stack([*ends, projections[:, ::stride]])
        projections.sort(axis=1)
        for term in range(self.n_terms):
            self.place_knots(term, projections[term])
            self.tabulate(term)
            self.penalties[term] = min(self.penalties[term], HEAVIEST_START * self.weight)
        self.state[:size] = 0
        cdef const double* sums = self.linearise(size)
        cdef double* inverse = &self.system[0]
        cdef double[::1] freedoms = np.zeros(self.n_terms)
        cdef double trace, change, wanted
        self.rss, self.edf = sums[size * ld + size], 1
        for update in range(MOST_UPDATES + 1):
            self.state[:size] = 0
            if not self.solve(sums, size, 0):
                break
            memcpy(&self.state[0], &self.step[0], size * sizeof(double))
            invert_triangle(b"L", size, inverse, size)
            self.rss = sums[size * ld + size] - simd.dot(&self.step[0], &self.before[0], size)
            self.edf, change = 1 + self.n_terms, 0
            for term in range(self.n_terms):
                trace = 0
                for a in range(term * self.width, (term + 1) * self.width):
                    for b in range(a, min(a + 4, size)):
                        trace += (2 if b > a else 1) * self.roughness[a, b - a] * simd.dot(
                            inverse + a * size + b, inverse + b * size + b, size - b)
                trace = max(self.n_knots - self.penalties[term] * trace, 1e-6)
                change, freedoms[term] = max(change, fabs(trace - freedoms[term])), trace
                self.edf += trace
                self.rss = max(self.rss - self.penalties[term] * self.bending(term), 0)
            if change < self.slack * SMALL_FREEDOM or update == MOST_UPDATES:
                break
            wanted = (self.rss + FLOOR * self.squares) / max(self.n_obs - self.edf, 0.5)
            for term in range(self.n_terms):
                trace = wanted * freedoms[term] / (self.bending(term) + 1e-300)
                self.penalties[term] = min(max(trace, LIGHTEST * self.weight),
                                           HEAVIEST * self.weight)

    cdef double penalised_squares(self, const double* sums) noexcept:
        cdef Py_ssize_t term
        cdef double total = sums[self.size * (self.size + 2 + FR_COLUMN_SLACK)]
        for term in range(self.n_terms):
            total += self.penalties[term] * self.bending(term)
        return total + FLOOR * self.squares

    def turn(self):
        """Levenberg-Marquardt in directions and curves together, with knots and penalties held.

        Returns what was gained in twice the log-likelihood.
        """
        cdef Py_ssize_t size = self.size, term, a
        cdef double first = self.penalised_squares(self.linearise(size)), value = first
        cdef double damping = 1e-3, small = self.slack * SMALL_GAIN / self.n_obs, lower, length
        cdef double* direction
        sums = self.sums
        for _ in range(MOST_STEPS):
            lower = INFINITY
            if self.solve(first_cell(sums), size, damping):
                if simd.dot(&self.step[0], &self.before[0], size) < small * value:
                    break
                for a in range(size):
                    self.before[a] = self.state[a]
                    self.state[a] += self.step[a]
                for term in range(self.n_terms):
                    direction = &self.state[self.n_curve + term * self.rank]
                    length = sqrt(simd.dot(direction, direction, self.rank))
                    for a in range(self.rank):
                        direction[a] /= length
                lower = self.penalised_squares(self.linearise(size))
                if not lower < value:
                    memcpy(&self.state[0], &self.before[0], size * sizeof(double))
            if lower < value:
                length, value, sums, damping = log(value / lower), lower, self.sums, damping / 5
                if length < small:
                    break
            else:
                damping = 10 * max(damping, 1e-4)
        return self.n_obs * log(first / value)
