"""Knots from a histogram's occupied cells: rising rows of (weight, least, greatest, unused)."""

import numpy as np

from libc.math cimport INFINITY, fabs

# Values this close, as a share of their size, differ by rounding; and a gap this much smaller than
# its neighbour would only harm the conditioning.
cdef double ROUNDING = 4e-15
cdef double SMALLEST_GAP = 1e-7


cpdef bint are_apart(double low, double high) noexcept:
    return high - low > ROUNDING * max(fabs(low), fabs(high))


cdef double cap_of(const double[:] masses, Py_ssize_t count) noexcept:
    """Where to cut the largest masses, so that none is over one part in `count` of what remains."""
    cdef double cap = INFINITY, total
    cdef Py_ssize_t i, n_cut
    while masses.shape[0] > count:
        total, n_cut = 0, 0
        for i in range(masses.shape[0]):
            n_cut += masses[i] > cap
            total += masses[i] if masses[i] <= cap else 0
        if n_cut >= count or not total / (count - n_cut) < cap:
            break
        cap = total / (count - n_cut)
    return cap


def crowded_runs(const double[:, ::1] cells, Py_ssize_t count):
    """The (least, greatest) of each run of cells that are too heavy to place `count` knots in."""
    cdef Py_ssize_t n = cells.shape[0], i, last = -2
    cdef double cap = cap_of(cells[:, 0], count), total = 0
    for i in range(n if n > count else 0):
        total += cells[i, 0] if are_apart(cells[i, 1], cells[i, 2]) else min(cells[i, 0], cap)
    runs = []
    for i in range(n):
        if are_apart(cells[i, 1], cells[i, 2]) and cells[i, 0] * count > total / 2:
            runs.append((runs.pop()[0] if last == i - 1 else cells[i, 1], cells[i, 2]))
            last = i
    return runs


def at_quantiles(const double[:, ::1] cells, Py_ssize_t count, double evenness):
    """`count` knots, or one at each value; `evenness` moves them towards equal spacing."""
    table = np.zeros((3, 2 * cells.shape[0]))
    cdef double[:, ::1] rows = table
    cdef double[::1] points = rows[0], masses = rows[1], gaps = rows[2]
    cdef Py_ssize_t n = 0, i
    cdef double value, previous = 0
    for i in range(2 * cells.shape[0]):
        value = cells[i // 2, 1 + i % 2]
        if not n or are_apart(previous, value):
            points[n], gaps[n] = value, value - points[n - 1] if n else 0
            n += 1
        masses[n - 1] += cells[i // 2, 0]
        previous = value
    if n <= count:
        return table[0, :n]
    # An empty stretch, however long, is worth only one interval.
    cdef double most_mass = cap_of(masses[:n], count), widest = cap_of(gaps[:n], count - 1)
    cdef double below = 0, before = min(masses[0], most_mass)
    masses[0] = 0
    for i in range(1, n):
        value = min(masses[i], most_mass)
        below += (before + value) / 2
        before, masses[i], gaps[i] = value, below, gaps[i - 1] + min(gaps[i], widest)
    for i in range(n):
        masses[i] = (1 - evenness) * masses[i] / below + evenness * gaps[i] / gaps[n - 1]
    return np.interp(np.arange(count) / (count - 1), table[1, :n], table[0, :n])


def thinned(const double[::1] knots):
    """Without inner knots that all but coincide with the one before or after."""
    out = np.empty(knots.shape[0])
    cdef double[::1] kept = out
    cdef Py_ssize_t n = 0, count = 1, i
    cdef double previous = knots[0], before, after
    cdef bint was_close = False, is_close
    for i in range(knots.shape[0]):
        if not i or are_apart(knots[i - 1], knots[i]):
            kept[n] = knots[i]
            n += 1
    for i in range(1, n):
        before, after, previous = kept[i] - previous, kept[min(i + 1, n - 1)] - kept[i], kept[i]
        is_close = i < n - 1 and min(before, after) < SMALLEST_GAP * max(before, after)
        if was_close or not is_close:
            kept[count] = kept[i]
            count += 1
        was_close = is_close
    return out[:count]
