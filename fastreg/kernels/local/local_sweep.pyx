"""Local fits along one sorted column, at a cost that does not depend on the window's size.

Near an anchor c, a kernel is a polynomial in t = (x - c) / radius on each side of the query, so
every product that a fit needs is a combination of sums of w t^k and w y t^k. Three running sums end
at the window's left edge, the query and the right edge (Fan and Marron, 1994). A Gaussian is
exp(-t² / 2) times a series in t, and needs one sum. The anchor moves on every third of a radius,
which bounds the cancellation; a fit that would still lose digits is solved directly.
"""

import numpy as np

from libc.math cimport exp, fabs, sqrt
from libc.string cimport memset

from fastreg.kernels.dispatch cimport FR_ROW_STEP
from fastreg.kernels.local.local_window cimport (
    COORDINATES, FR_EDGE, FR_GAUSSIAN_END, FR_MOST_POWERS, TARGETS, WEIGHTS, Estimate, Window,
    fr_power_sums, fr_shape, loops, solve_local,
)

cdef enum:
    GAUSSIAN_TERMS = 24
    FEWEST_SWEPT = 24
    POINTS_A_CALL = 50_000_000
# Of the weight that was summed. The rounding of a product is about 1e-14 of that.
cdef double SMALLEST_PIVOT = 3e-5


cdef inline Py_ssize_t seek(const double* values, Py_ssize_t n, Py_ssize_t at,
                            double limit) noexcept nogil:
    """The number of sorted values that are at most `limit`, which is probably `at` or just over."""
    cdef Py_ssize_t low = 0, high = n, middle
    if at == 0 or values[at - 1] <= limit:
        for low in range(at, min(at + 8, n)):
            if values[low] > limit:
                return low
        low = min(at + 8, n)
    while low < high:
        middle = (low + high) // 2
        if values[middle] <= limit:
            low = middle + 1
        else:
            high = middle
    return low


def shortest_runs(const double[::1] x, const double[::1] cumulative, double mass):
    """The middle and the last x of the shortest run from each point that holds this mass."""
    runs = np.empty((2, x.shape[0]))
    cdef double[:, ::1] out = runs
    cdef Py_ssize_t n = x.shape[0], first = 0, last = 0
    with nogil:
        while first < n:
            while last < n and (last < first or cumulative[last + 1] - cumulative[first] < mass):
                last += 1
            if last == n and first:
                break
            out[1, first] = x[min(last, n - 1)]
            out[0, first] = (x[first] + out[1, first]) / 2
            first += 1
    return runs[0, :first], runs[1, :first]


def span_radii(const double[::1] x, const double[::1] middles, const double[::1] lasts,
               const double[::1] queries, double stretch, double[::1] radii):
    """The distance from each query to the far end of the nearest of the `shortest_runs`."""
    cdef Py_ssize_t n = middles.shape[0], at = 0, q, before, after
    with nogil:
        for q in range(queries.shape[0]):
            at = seek(&middles[0], n, at, queries[q])
            before, after = max(at - 1, 0), min(at, n - 1)
            radii[q] = stretch * min(max(queries[q] - x[before], lasts[before] - queries[q]),
                                     max(queries[q] - x[after], lasts[after] - queries[q]))


cdef struct Sweep:
    const double* x
    const double* w
    const double* y
    Py_ssize_t n
    fr_shape shape
    int n_coefs, n_products, n_powers
    double centre, scale  # of the anchor; a scale of zero means none
    Py_ssize_t ends[3]
    fr_power_sums sums[3]


cdef Sweep new_sweep(const double[:, ::1] points, fr_shape shape, int degree) noexcept:
    cdef Sweep sweep
    memset(&sweep, 0, sizeof(Sweep))
    sweep.x, sweep.w, sweep.y = &points[COORDINATES, 0], &points[WEIGHTS, 0], &points[TARGETS, 0]
    sweep.n, sweep.shape = points.shape[1] - FR_ROW_STEP, shape
    sweep.n_coefs = shape.inner * shape.outer + 1 if shape.inner else GAUSSIAN_TERMS
    sweep.n_products, sweep.n_powers = 2 * degree + 1, sweep.n_coefs + 2 * degree
    return sweep


cdef inline void extend(Sweep* sweep, int which, Py_ssize_t end) noexcept nogil:
    cdef Py_ssize_t start = sweep.ends[which], i
    cdef fr_power_sums* sums = &sweep.sums[which]
    cdef double t, term, target
    cdef int k
    sweep.ends[which] = end
    if end - start > 8 or not sweep.shape.inner:
        loops.add_powers(sweep.x + start, sweep.w + start, sweep.y + start, end - start,
                         sweep.centre, sweep.scale, not sweep.shape.inner, sweep.n_powers, sums)
        return
    for i in range(start, end):
        t, term = (sweep.x[i] - sweep.centre) * sweep.scale, sweep.w[i]
        target = term * sweep.y[i]
        sums.magnitude += fabs(target)
        for k in range(sweep.n_powers):
            sums.powers[2 * k] += term
            sums.powers[2 * k + 1] += target
            term *= t
            target *= t


cdef void anchor(Sweep* sweep, double centre, double radius, Py_ssize_t start) noexcept nogil:
    sweep.centre, sweep.scale, sweep.ends[0] = centre, 1 / radius, start
    memset(&sweep.sums[0], 0, sizeof(fr_power_sums))


cdef inline void add_side(const Sweep* sweep, const double* coefs, const double* powers,
                          double* products) noexcept nogil:
    cdef int j, k
    cdef double of_w, of_y
    for j in range(sweep.n_products):
        of_w, of_y = products[2 * j], products[2 * j + 1]
        for k in range(sweep.n_coefs):
            of_w += coefs[k] * powers[2 * (j + k)]
            of_y += coefs[k] * powers[2 * (j + k) + 1]
        products[2 * j], products[2 * j + 1] = of_w, of_y


cdef inline void shifted_power(int n, double slope, double at_zero, double* out) noexcept nogil:
    """The coefficients of (at_zero + slope t)^n."""
    cdef int k
    cdef double term = 1
    for k in range(n + 1):
        out[k] = term * BINOMIALS[n][k]
        term *= slope
    term = 1
    for k in reversed(range(n)):
        term *= at_zero
        out[k] *= term


cdef double[19][19] BINOMIALS
for row in range(19):
    for place in range(row + 1):
        BINOMIALS[row][place] = 1 if place in (0, row) else (
            BINOMIALS[row - 1][place - 1] + BINOMIALS[row - 1][place])


cdef double compact_products(Sweep* sweep, double query, double radius, const Py_ssize_t* ends,
                             double* products) noexcept nogil:
    """Add the window's sums of K w t^j and K w y t^j, interleaved; return the weight summed."""
    cdef double[FR_MOST_POWERS] left, right, power
    cdef double[2 * FR_MOST_POWERS] side
    cdef fr_power_sums* sums = sweep.sums
    cdef int i, k, n
    cdef double factor
    cdef bint near = (
        0.85 < radius * sweep.scale < 1.2 and fabs(query - sweep.centre) <= 0.2 * radius
        and sweep.ends[0] <= ends[0] <= sweep.ends[2] <= ends[2] and sweep.ends[1] <= ends[1])
    if near:
        for i in range(3):
            extend(sweep, i, ends[i])
        # A heavy point that has left the window must not leave its rounding behind.
        near = (sums[0].powers[0] <= 0.9 * sums[2].powers[0]
                and sums[0].magnitude <= 0.999 * sums[2].magnitude)
    if not near:
        anchor(sweep, query + radius / 6, radius, ends[0])
        for i in range(1, 3):
            sums[i], sweep.ends[i] = sums[i - 1], ends[i - 1]
            extend(sweep, i, ends[i])

    # The kernel is the sum over i of binomial(outer, i) (-|u|^inner)^i.
    for k in range(sweep.n_coefs):
        left[k] = right[k] = k == 0
    for i in range(1, sweep.shape.outer + 1):
        n, factor = i * sweep.shape.inner, BINOMIALS[sweep.shape.outer][i] * (-1 if i % 2 else 1)
        shifted_power(n, 1 / (radius * sweep.scale), (sweep.centre - query) / radius, power)
        for k in range(n + 1):
            right[k] += factor * power[k]
            left[k] += (-factor if n % 2 else factor) * power[k]
    for i in range(2):
        for k in range(2 * sweep.n_powers):
            side[k] = sums[i + 1].powers[k] - sums[i].powers[k]
        add_side(sweep, &right[0] if i else &left[0], side, products)
    return sums[2].powers[0]


cdef double gaussian_products(Sweep* sweep, double query, double radius,
                              double* products) noexcept nogil:
    cdef double[GAUSSIAN_TERMS] coefs
    cdef double reach = 9.8 * radius
    cdef int k
    if not (fabs(radius * sweep.scale - 1) < 0.01 and fabs(query - sweep.centre) <= 0.26 * radius):
        anchor(sweep, query + radius / 4, radius, seek(sweep.x, sweep.n, 0, query - reach))
        extend(sweep, 0, seek(sweep.x, sweep.n, 0, query + reach))
    # The kernel over exp(-t² / 2) is exp(curvature t² / 2 + slope t + a constant).
    cdef double precision = 1 / (radius * sweep.scale) ** 2
    cdef double offset = (query - sweep.centre) * sweep.scale
    cdef double curvature = 1 - precision, slope = offset * precision
    coefs[0] = exp(-0.5 * offset * slope)
    coefs[1] = slope * coefs[0]
    for k in range(2, GAUSSIAN_TERMS):
        coefs[k] = (slope * coefs[k - 1] + curvature * coefs[k - 2]) * (1.0 / k)
    add_side(sweep, coefs, sweep.sums[0].powers, products)
    return sweep.sums[0].powers[0]


cdef inline double window_products(Sweep* sweep, double query, double radius,
                                   const Py_ssize_t* ends, double* products) noexcept nogil:
    memset(products, 0, 10 * sizeof(double))
    if sweep.shape.inner:
        return compact_products(sweep, query, radius, ends, products)
    return gaussian_products(sweep, query, radius, products)


cdef bint fit_by_sums(Sweep* sweeps, bint wants_variance, double query, double radius,
                      const Py_ssize_t* ends, Estimate* estimate) noexcept nogil:
    """The second sweep has the square of the kernel. False if the sums are too inexact."""
    cdef double[10] products
    cdef double[12] sums
    cdef double[3] terms, solution
    cdef int m = (sweeps.n_products + 1) // 2, i, j
    cdef double weight = window_products(sweeps, query, radius, ends, products)
    cdef double t = (query - sweeps.centre) * sweeps.scale
    terms[0], terms[1], terms[2] = 1, t, t * t
    for j in range(m):
        sums[3 * m + j] = products[2 * j + 1]
        for i in range(j + 1):
            sums[3 * j + i] = products[2 * (i + j)]
    if not solve_local(sums, 3, m, terms, solution, estimate) > SMALLEST_PIVOT * weight > 1e-280:
        return False
    estimate.variance = 0
    if not wants_variance:
        return True

    weight = window_products(sweeps + 1, query, radius * (1 if sweeps.shape.inner else sqrt(0.5)),
                             ends, products)
    # The same polynomial, about the second sweep's anchor.
    cdef double[3] power, moved
    cdef double size = 0
    moved[0] = moved[1] = moved[2] = 0
    for j in range(m):
        shifted_power(j, sweeps.scale / sweeps[1].scale,
                      (sweeps[1].centre - sweeps.centre) * sweeps.scale, power)
        for i in range(j + 1):
            moved[i] += solution[j] * power[i]
    for j in range(m):
        size += moved[j] * moved[j]
        for i in range(m):
            estimate.variance += moved[i] * moved[j] * products[2 * (i + j)]
    return estimate.variance > 0.1 * SMALLEST_PIVOT * weight * size


def fit_along(Window window, const double[:, ::1] points, const double[::1] queries,
              const double[::1] radii, double[:, ::1] out):
    """Set a row of `out` for each of the first few sorted queries, and return how many."""
    cdef Py_ssize_t ld = points.shape[1], n = ld - FR_ROW_STEP, q = 0, work = 0, skip, count
    if (not 0 < n <= window.capacity or window.n_dims != 1 or points.shape[0] != COORDINATES + 1
            or out.shape[1] != 3 or not queries.shape[0] == radii.shape[0] == out.shape[0]):
        raise ValueError("the arrays do not match the window")
    cdef const double* x = &points[COORDINATES, 0]
    cdef fr_shape shape = window.shape
    cdef Sweep[2] sweeps
    cdef Py_ssize_t[3] ends
    cdef Estimate* estimate
    cdef double query, radius, reach, gap = 0
    sweeps[0] = new_sweep(points, shape, window.degree)
    sweeps[1] = new_sweep(points, fr_shape(shape.inner, 2 * shape.outer), window.degree)
    ends[0] = ends[1] = ends[2] = 0
    with nogil:
        while q < queries.shape[0] and work < POINTS_A_CALL:
            query, radius, estimate = queries[q], radii[q], <Estimate*>&out[q, 0]
            q += 1
            ends[1] = seek(x, n, ends[1], query)
            if shape.inner:
                reach = radius * (1 - FR_EDGE if shape.outer else 1 + FR_EDGE)
            else:
                skip = window.leaves_out
                gap = min(fabs(query - x[max(ends[1] - 1 - skip, 0)]) if ends[1] > skip else 1e308,
                          x[ends[1]] - query if ends[1] < n else 1e308)
                reach = sqrt(gap * gap + FR_GAUSSIAN_END * radius * radius) * (1 + FR_EDGE)
            ends[0] = min(seek(x, n, ends[0], query - reach), ends[1])
            ends[2] = seek(x, n, ends[2], query + reach)
            if (ends[2] - ends[0] >= FEWEST_SWEPT and gap < 3 * radius and not window.leaves_out
                    and fit_by_sums(sweeps, window.wants_variance, query, radius, ends, estimate)):
                continue
            # One more on each side, which rounding may have put outside.
            skip = max(ends[0] - 1, 0)
            count = min(ends[2] + 1, n) - skip
            window.measure(&points[0, skip], ld, count, &query)
            estimate[0] = window.fit(&points[0, skip], ld, count, &query, radius)
            work += count
    return q
