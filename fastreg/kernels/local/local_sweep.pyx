"""Local fits along one sorted column, at a cost that does not depend on the window's size.

Near an anchor c, a kernel is a polynomial in t = (x - c) / radius on each side of the query, so
every product that a fit needs is a combination of sums of w t^k and w y t^k. Three running sums end
at the window's left edge, the query and the right edge (Fan and Marron, 1994). A Gaussian is
exp(-t² / 2) times a series in t, and needs one sum. The anchor moves on every third of a radius,
which bounds the cancellation; a fit that would still lose digits is solved directly.
"""

import numpy as np

from cpython.exc cimport PyErr_CheckSignals
from libc.math cimport fabs, sqrt
from libc.string cimport memcpy, memset

from fastreg.kernels.fresh cimport values_of
from fastreg.kernels.local.local_points cimport COORDINATES, PointTable
from fastreg.kernels.local.local_window cimport (
    FR_BATCH, FR_EDGE, FR_GAUSSIAN_END, FR_GAUSSIAN_TERMS, FR_RUN, Estimate, Window, fr_batch,
    fr_power_sums, fr_sweep, loops,
)

cdef object empty = np.empty

cdef enum:
    # Smaller windows are faster solved directly.
    FEWEST_SWEPT = 8
    FEWEST_SWEPT_BY_GAUSSIAN = 48
    POINTS_A_CALL = 50_000_000


cdef inline Py_ssize_t seek(const double* values, Py_ssize_t n, Py_ssize_t at,
                            double limit) noexcept nogil:
    """The number of sorted values that are at most `limit`, which is probably `at` or just over."""
    cdef Py_ssize_t low = 0, high = n, middle, step
    if at + 6 <= n and values[at + 5] > limit and (at == 0 or values[at - 1] <= limit):
        for step in range(5):
            low += values[at + step] <= limit
        return at + low
    if 8 <= at and values[at - 8] <= limit:
        low = at - 7
    if at + 32 < n and values[at + 32] > limit:
        high = at + 32
    while low < high:
        middle = (low + high) >> 1
        if values[middle] <= limit:
            low = middle + 1
        else:
            high = middle
    return low


cdef class Stretches:
    """The middle and the last x of the shortest stretch from each point that has this mass."""

    cdef object memory
    cdef double* middles
    cdef double* lasts
    cdef Py_ssize_t count

    def __init__(self, PointTable points not None, double mass):
        cdef Py_ssize_t n = points.n, first = 0, last = 0
        cdef const double* x = points.cells + COORDINATES * points.ld
        cdef const double* before = points.mass_before
        self.memory = empty(2 * n)
        self.middles = values_of(self.memory)
        self.lasts = self.middles + n
        with nogil:
            while first < n:
                while last < n and (last < first or before[last + 1] - before[first] < mass):
                    last += 1
                if last == n and first:
                    break
                self.lasts[first] = x[min(last, n - 1)]
                self.middles[first] = (x[first] + self.lasts[first]) / 2
                first += 1
        self.count = first


cdef class Sweep(Window):
    """At rising queries. Under a span, a window ends at the far end of the nearest stretch."""

    cdef Stretches stretches
    cdef Py_ssize_t n, stretch, n_waiting, work
    cdef fr_sweep sweep
    cdef fr_batch batch
    cdef Py_ssize_t[3] ends
    cdef Py_ssize_t[FR_BATCH][3] waiting  # the query, and the ends of its window

    def __init__(self, Stretches stretches, *window):
        Window.__init__(self, *window)
        self.stretches, self.n = stretches, self.points.n
        if self.n_dims != 1:
            raise ValueError("a sweep goes along one column")
        self.sweep.x = self.runs.coordinates
        self.sweep.w, self.sweep.y = self.runs.weights, self.runs.targets
        self.sweep.n_powers = 2 * self.degree + (
            self.shape.inner * self.shape.outer * (1 + self.wants_variance) + 1
            if self.shape.inner else FR_GAUSSIAN_TERMS)

    def fit(self, Py_ssize_t start, Py_ssize_t stop):
        if not 0 <= start <= stop <= self.n_queries:
            raise IndexError("queries out of range")
        self.sweep.scale = 0  # no anchor, so that rounding does not depend on earlier calls
        while start < stop:
            PyErr_CheckSignals()
            self.work = 0
            with nogil:
                while start < stop and self.work < POINTS_A_CALL:
                    self.take(start)
                    start += 1
                self.solve_waiting()

    cdef inline double radius_at(self, Py_ssize_t q, double query) noexcept nogil:
        if self.stretches is None:
            return self.width * self.radii[q] if self.has_radii else self.width
        cdef const double* x = self.sweep.x
        cdef const double* lasts = self.stretches.lasts
        cdef Py_ssize_t count = self.stretches.count
        self.stretch = seek(self.stretches.middles, count, self.stretch, query)
        cdef Py_ssize_t before = max(self.stretch - 1, 0), after = min(self.stretch, count - 1)
        return self.width * min(max(query - x[before], lasts[before] - query),
                                max(query - x[after], lasts[after] - query))

    cdef inline void take(self, Py_ssize_t q) noexcept nogil:
        cdef const double* x = self.sweep.x
        cdef Py_ssize_t* ends = self.ends
        cdef Py_ssize_t n = self.n, slot = self.n_waiting, skip = self.leaves_out
        cdef double query = self.coordinate(q, 0), radius = self.radius_at(q, query), reach, gap = 0
        cdef bint is_compact = self.shape.inner
        ends[1] = seek(x, n, ends[1], query)
        if is_compact:
            reach = radius * (1 - FR_EDGE if self.shape.outer else 1 + FR_EDGE)
        else:
            gap = min(query - x[ends[1] - 1 - skip] if ends[1] > skip else 1e308,
                      x[ends[1]] - query if ends[1] < n else 1e308)
            reach = sqrt(gap * gap + FR_GAUSSIAN_END * radius * radius) * (1 + FR_EDGE)
        ends[0] = min(seek(x, n, ends[0], query - reach), ends[1])
        ends[2] = seek(x, n, ends[2], query + reach)
        if skip or not gap < 3 * radius or ends[2] - ends[0] < (
                FEWEST_SWEPT if is_compact else FEWEST_SWEPT_BY_GAUSSIAN):
            self.fit_directly(q, ends[0], ends[2], radius)
            return
        if is_compact:
            self.sum_sides(query, radius, &self.batch.sides[slot][0][0])
        else:
            self.sum_damped(query, radius, slot)
        self.batch.gaps[slot], self.batch.radii[slot] = self.sweep.centre - query, radius
        self.batch.scales[slot] = self.sweep.scale
        self.batch.weights[slot] = self.sweep.sums[2 if is_compact else 0].powers[0]
        self.waiting[slot][0], self.waiting[slot][1], self.waiting[slot][2] = q, ends[0], ends[2]
        self.n_waiting += 1
        if self.n_waiting == FR_BATCH:
            self.solve_waiting()

    cdef inline void sum_sides(self, double query, double radius, double* sides) noexcept nogil:
        cdef fr_sweep* sweep = &self.sweep
        cdef const Py_ssize_t* ends = self.ends
        if (0.85 < radius * sweep.scale < 1.2 and fabs(query - sweep.centre) <= 0.2 * radius
                and sweep.ends[0] <= ends[0] <= sweep.ends[2] <= ends[2]
                and sweep.ends[1] <= ends[1]):
            loops.advance(sweep, ends, False, sides)
            # A heavy point that has left the window must not leave its rounding behind.
            if (sweep.sums[0].powers[0] <= 0.9 * sweep.sums[2].powers[0]
                    and sweep.sums[0].magnitude <= 0.999 * sweep.sums[2].magnitude):
                return
        sweep.centre, sweep.scale = query + radius / 6, 1 / radius
        loops.advance(sweep, ends, True, sides)
        self.work += ends[2] - ends[0]

    cdef void sum_damped(self, double query, double radius, Py_ssize_t slot) noexcept nogil:
        cdef fr_sweep* sweep = &self.sweep
        cdef Py_ssize_t start, stop
        cdef int side, n_sides = 1 + self.wants_variance
        if fabs(radius * sweep.scale - 1) > 0.01 or fabs(query - sweep.centre) > 0.41 * radius:
            sweep.centre, sweep.scale = query + 0.4 * radius, 1 / radius
            start = seek(sweep.x, self.n, self.ends[0], query - 9.8 * radius)
            stop = seek(sweep.x, self.n, self.ends[2], query + 10.2 * radius)
            self.work += stop - start
            for side in range(n_sides):
                memset(&sweep.sums[side], 0, sizeof(fr_power_sums))
                loops.add_powers(sweep, start, stop, 1 + side, &sweep.sums[side])
        for side in range(n_sides):
            memcpy(self.batch.sides[slot][side], sweep.sums[side].powers,
                   sizeof(sweep.sums[side].powers))

    cdef void solve_waiting(self) noexcept nogil:
        cdef fr_batch* batch = &self.batch
        cdef Py_ssize_t slot, q
        loops.solve(batch, self.n_waiting, self.shape, self.degree, self.wants_variance)
        for slot in range(self.n_waiting):
            q = self.waiting[slot][0]
            if batch.values[slot] != batch.values[slot]:
                self.fit_directly(q, self.waiting[slot][1], self.waiting[slot][2],
                                  batch.radii[slot])
            else:
                self.keep(q, Estimate(self.points.level + batch.values[slot],
                                      batch.leverages[slot], batch.variances[slot]))
        self.n_waiting = 0

    cdef void fit_directly(self, Py_ssize_t q, Py_ssize_t start, Py_ssize_t stop,
                           double radius) noexcept nogil:
        # One more on each side, which rounding may have put outside.
        start, stop = max(start - 1, 0), min(stop + 1, self.n)
        cdef Py_ssize_t run
        self.runs.count = (stop - start + FR_RUN - 1) // FR_RUN
        for run in range(self.runs.count):
            self.runs.starts[run] = start + run * FR_RUN
        self.keep(q, self.estimate(self.queries + q, radius))
        self.work += stop - start
