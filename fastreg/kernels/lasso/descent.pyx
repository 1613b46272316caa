"""Coordinate descent finds the support, and conjugate gradients on it speed up the sweeps."""

from libc.math cimport INFINITY, fabs, sqrt
from libc.stdint cimport int64_t
from libc.string cimport memcpy

from fastreg.kernels.dispatch cimport simd
from fastreg.kernels.lasso.penalty_terms cimport (
    Term, best_value, clipped, force, is_smooth, segment)

cdef Py_ssize_t MOST_GRADIENT_STEPS = 100
# While each sweep moves less than this share of the last, conjugate gradients would do no better.
cdef double QUICK = 0.65
# And while it moves less than this share, a guess at the support will pay for itself.
cdef double QUICK_TO_GUESS = 0.75


cdef int descend(Iterate point, double share, double most_sweeps) except -1 nogil:
    """Whether the candidates met the tolerance in time. Their slopes are current afterwards."""
    cdef Py_ssize_t first = point.n_iter, checked = first, n_changed = 0
    cdef double error, stride = 0, previous
    cdef bint is_late
    while True:
        previous, stride = stride, sweep(point, &n_changed)
        is_late = point.n_iter - first >= most_sweeps or point.n_iter >= point.max_iter
        # Solving closely is wasted while a column is missing.
        if not is_late and (point.n_iter - checked) * point.n_candidates > 3 * point.n_usable:
            checked = point.n_iter
            if missed_force(point):
                point.find_slopes(point.order, point.n_candidates)
                point.choose_candidates(min(share, 0.9))
                continue
        if not is_late and (point.tol < stride < QUICK * previous
                            or 8 * n_changed > point.n_candidates):
            continue
        point.find_slopes(point.order, point.n_candidates)
        error = point.excess_force(0, point.n_candidates)
        if not point.l2 or error <= point.tol:
            error = max(error, point.gap(point.n_candidates))
        if error <= point.tol or is_late:
            return error <= point.tol
        # The next sweep gains a little more, and settles a support that is still changing.
        conjugate_gradients(point, max(0.1 if 400 * n_changed > point.n_candidates else 1e-4,
                                       min(2 * point.tol / error, 0.3)))
        stride = 0


cdef int guess_support(Iterate point, double share) except -1 nogil:
    """Sweep until the support settles. If that is slow, go back: a poor guess costs removals."""
    cdef Py_ssize_t n_changed = point.n_usable, size = point.columns.count * sizeof(double)
    cdef double stride = INFINITY, previous
    memcpy(point.spare, point.coef, size)
    point.choose_candidates(0)
    while n_changed > 1 and point.n_iter + 1 < point.max_iter:
        previous, stride = stride, sweep(point, &n_changed)
        if not stride < QUICK_TO_GUESS * previous:
            memcpy(point.coef, point.spare, size)
            point.refresh()
            break
    point.find_slopes(point.order, point.n_usable)
    point.choose_candidates(min(share, 0.9))
    return 0


cdef double missed_force(Iterate point) except -1 nogil:
    """The `excess_force` on the columns that are not candidates, whose slopes it finds."""
    point.find_slopes(point.order + point.n_candidates, point.n_usable - point.n_candidates)
    point.spend(point.n_usable * point.columns.step_work)
    return point.excess_force(point.n_candidates, point.n_usable)


cdef double sweep(Iterate point, Py_ssize_t* n_changed) except -1 nogil:
    """Minimise along each candidate in turn, and count those that join or leave the support.

    Returns the root of the moves' squares, as a share of y's norm.
    """
    cdef Py_ssize_t i, j
    cdef double old, new, squares = 0
    n_changed[0] = 0
    for i in range(point.n_candidates):
        j = point.order[i]
        old = point.coef[j]
        new = best_value(point.term(j), old, point.columns.slope(j), point.norm[j] ** 2)
        if new != old and (old != 0 or fabs(new) * point.norm[j] > point.doubt):
            point.columns.move(j, new - old)
            point.coef[j] = new
            n_changed[0] += old * new <= 0
            squares += ((new - old) * point.norm[j]) ** 2
    point.n_iter += 1
    point.spend(4 * point.n_candidates * point.columns.step_work)
    return sqrt(squares / point.unit)


cdef int conjugate_gradients(Iterate point, double reduction) except -1 nogil:
    """Shrink the gradient on the support with the signs held, then return within bounds."""
    cdef Py_ssize_t m = point.columns.count, count = 0, i, j
    cdef int64_t* free = <int64_t*>point.spare
    cdef double* inverse = point.spare + m
    cdef double* pull = inverse + m
    cdef double* direction = pull + m
    cdef double* step = direction + m
    cdef double* ridge = step + m
    cdef double* image = point.values
    cdef double size = 0, curvature, length, previous, before = point.objective()
    cdef Term term
    for i in range(point.n_candidates):
        j = point.order[i]
        term = point.term(j)
        if is_smooth(term, point.coef[j]):
            free[count], ridge[count], step[count] = j, term.l2, 0
            inverse[count] = 1 / (point.norm[j] ** 2 + term.l2)
            pull[count] = force(term, point.coef[j], point.slope[j])
            direction[count] = pull[count] * inverse[count]
            size += pull[count] * direction[count]
            count += 1
    cdef double goal = reduction * reduction * size
    for _ in range(min(MOST_GRADIENT_STEPS, point.max_iter - point.n_iter - 1)):
        if size <= goal:
            break
        point.columns.reset(free, direction, count, False)
        point.columns.slopes(free, count, image)
        point.n_iter += 1
        point.spend(2 * count * point.columns.step_work)
        for i in range(count):
            image[i] = ridge[i] * direction[i] - image[i]
        curvature = simd.dot(image, direction, count)
        if not curvature > 1e-12 * size:
            break
        length = size / curvature
        for i in range(count):
            step[i] += length * direction[i]
            pull[i] -= length * image[i]
        for i in range(count):
            image[i] = pull[i] * inverse[i]
        previous, size = size, simd.dot(image, pull, count)
        length = size / previous
        for i in range(count):
            direction[i] = image[i] + length * direction[i]
    take_step(point, free, step, count, before, direction)
    return 0


cdef void take_step(Iterate point, const int64_t* free, const double* step, Py_ssize_t count,
                    double before, double* start) noexcept nogil:
    """As much of the step, cut off at zeros and bounds, as keeps the objective below `before`."""
    cdef Py_ssize_t i
    cdef double length = 1
    for i in range(count):
        start[i] = point.coef[free[i]]
    while True:
        for i in range(count):
            point.coef[free[i]] = clipped(segment(point.term(free[i]), start[i]),
                                          start[i] + length * step[i])
        point.refresh()
        if length == 0 or point.objective() <= before + 1e-14 * (before + point.unit):
            return
        length = length / 3 if length > 1e-3 else 0
