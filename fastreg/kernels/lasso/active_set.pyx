"""Solves exactly on the support, and corrects the support by updates of its Cholesky factor.

`side` holds, for each member of the factor, the sign of its smooth segment, and zero for the rest.

A ridge penalty changes the whole diagonal with each alpha. The factor then lags behind, and serves
as the preconditioner of conjugate gradients until factoring anew is cheaper.
"""

from libc.math cimport INFINITY, copysign
from libc.stdint cimport int64_t
from libc.stdlib cimport qsort
from libc.string cimport memcpy

from fastreg.kernels.dispatch cimport simd
from fastreg.kernels.lasso.active_factor cimport BATCH
from fastreg.kernels.lasso.penalty_terms cimport Term, clipped, force, is_smooth, segment

# The ridge penalty of a factor is within this ratio of the true one.
cdef double LARGEST_LAG = 8
# The conjugate-gradient steps that the least lag takes, and more than the largest does.
cdef Py_ssize_t FEWEST_STEPS = 4, MOST_STEPS = 60
# Of the squared error, while the support is still changing.
cdef double ROUGH_REDUCTION = 1e-3


cdef struct Entrant:
    double urgency
    int64_t column


cdef int by_urgency(const void* left, const void* right) noexcept nogil:
    cdef const Entrant* a = <const Entrant*>left
    cdef const Entrant* b = <const Entrant*>right
    if a.urgency != b.urgency:
        return -1 if a.urgency > b.urgency else 1
    return -1 if a.column < b.column else 1


cdef int pivot(Iterate point, ActiveFactor factor) except -1 nogil:
    """Solve exactly over the candidates. Their slopes are current before and after."""
    cdef Py_ssize_t m = point.columns.count, i, j, count = 0, most
    cdef double* side = point.spare + 2 * m
    cdef Entrant* entrants = <Entrant*>(point.spare + 3 * m)
    cdef bint moved = True, rough
    if not is_worth_keeping(point, factor):
        factor.clear()
    drop_stuck_members(point, factor)
    if not factor.size:
        factor.l2 = point.l2
    for i in range(point.n_candidates):
        side[point.order[i]] = 0
    for i in range(factor.size):
        j = factor.members[i]
        side[j] = copysign(1, point.coef[j])
        factor.half[i] = force(point.term(j), point.coef[j], point.slope[j])
    factor.forward(&factor.half, 1)
    for i in range(point.n_candidates):
        j = point.order[i]
        if side[j] == 0 and is_smooth(point.term(j), point.coef[j]):
            entrants[count] = Entrant(0, j)
            count += 1
    admit(point, factor, side, entrants, count, False)
    rough = factor.l2 != point.l2
    settle(point, factor, side, rough)

    while True:
        point.n_iter += 1
        point.refresh()
        count = rank_entrants(point, side, entrants)
        if not (rough or (count and moved)) or point.n_iter >= point.max_iter:
            break
        most = 8 + factor.size // 4
        admit(point, factor, side, entrants, min(count, most),
              count and entrants[0].urgency > 100 * point.doubt)
        rough = rough and moved and count > most
        moved = settle(point, factor, side, rough)
    point.find_slopes(factor.members, factor.size)
    return 0


cdef bint is_worth_keeping(Iterate point, ActiveFactor factor) noexcept nogil:
    """Whether to go on with a factor, whatever ridge penalty it was made for."""
    cdef double steps_a_factor = factor.size / 16.0 + point.columns.cross_work / 8
    return factor.l2 == point.l2 or (
        factor.l2 / LARGEST_LAG < point.l2 < factor.l2 * LARGEST_LAG
        and FEWEST_STEPS + factor.n_wasted < steps_a_factor and factor.size > BATCH)


cdef void drop_stuck_members(Iterate point, ActiveFactor factor) noexcept nogil:
    """Remove the members that lie at zero or at a bound; or all, if starting over is cheaper."""
    cdef Py_ssize_t i, j, n_removed = 0
    for i in range(factor.size - 1, -1, -1):
        j = factor.members[i]
        if not is_smooth(point.terms[j], point.coef[j]):
            n_removed += 1
            if n_removed > 16 + factor.size // 8:
                factor.clear()
                return
            factor.remove(i)


cdef Py_ssize_t rank_entrants(Iterate point, const double* side,
                              Entrant* entrants) except -1 nogil:
    """List the candidates outside the factor that are not optimal, the worst first."""
    cdef Py_ssize_t i, n_outside = 0, count = 0
    for i in range(point.n_candidates):
        point.chosen[n_outside] = point.order[i]
        n_outside += side[point.order[i]] == 0
    point.find_slopes(point.chosen, n_outside)
    point.spend(point.n_candidates * point.columns.step_work)
    for i in range(n_outside):
        entrants[count] = Entrant(point.urgency(point.chosen[i]), point.chosen[i])
        count += entrants[count].urgency > point.doubt
    qsort(entrants, count, sizeof(Entrant), by_urgency)
    return count


cdef int admit(Iterate point, ActiveFactor factor, double* side, const Entrant* entrants,
               Py_ssize_t count, bint insist) except -1 nogil:
    """Make members of the entrants; see `ActiveFactor.append`."""
    cdef int64_t[BATCH] entering
    cdef double[BATCH] ridges, forces
    cdef Py_ssize_t first = 0, old = factor.size, size, i, j
    while first < count:
        size = min(<Py_ssize_t>BATCH, count - first)
        for i in range(size):
            j = entering[i] = entrants[first + i].column
            ridges[i] = factor.l2 * point.terms[j].l2
            forces[i] = force(point.term(j), point.coef[j], point.slope[j])
        if factor.append(point.columns, entering, ridges, forces, size, insist and not first):
            break
        point.spend(size * factor.size * (factor.size + point.columns.cross_work) / 4)
        first += size
    for i in range(old, factor.size):
        j = factor.members[i]
        side[j] = copysign(1, point.coef[j] or force(point.term(j), 0, point.slope[j]))
    return 0


cdef int settle(Iterate point, ActiveFactor factor, double* side, bint rough) except -1 nogil:
    """Go to the members' optimum, dropping each that meets zero or a bound on the way.

    Returns whether anything moved. `factor.half` stays L⁻¹ times the members' forces.
    """
    cdef double* step = point.spare
    cdef double* room = point.spare + point.columns.count
    cdef double* direction = point.spare + 5 * point.columns.count
    cdef double* half = factor.half
    cdef bint moved = False, lags = factor.l2 != point.l2
    cdef double* change = point.values if lags else half
    cdef double length, previous, size = 0, goal = 0
    cdef Py_ssize_t i, n_steps = 0, before
    if lags:
        size = simd.dot(half, half, factor.size)
        goal = max(negligible_error(point, factor), rough * ROUGH_REDUCTION * size)
    while True:
        if lags and not n_steps:
            memcpy(direction, half, factor.size * sizeof(double))
        factor.backward(direction if lags else half, step)
        if lags:
            correct_for_lag(point, factor, direction, size, step, change)
        point.spend((1 + lags) * factor.size * factor.size)
        length = find_room(point, factor, side, step, room)
        moved |= advance(point, factor, side, step, room, length)
        for i in range(factor.size):
            half[i] -= length * change[i]
        before = factor.size
        for i in range(before - 1, -1, -1):
            if room[i] <= length:
                side[factor.members[i]] = 0
                factor.remove(i)
        if lags:
            previous, size = size, simd.dot(half, half, factor.size)
        if factor.size < before:
            n_steps = 0
            continue
        if not size > goal or n_steps == MOST_STEPS:
            return moved
        n_steps += 1
        factor.n_wasted += n_steps >= FEWEST_STEPS
        for i in range(factor.size):
            direction[i] = half[i] + size / previous * direction[i]


cdef double negligible_error(Iterate point, ActiveFactor factor) noexcept nogil:
    """A squared length of `factor.half` that leaves every member's urgency well within `tol`."""
    cdef Py_ssize_t i, j
    cdef double stretch = 0
    for i in range(factor.size):
        j = factor.members[i]
        stretch = max(stretch, point.terms[j].l2 / point.norm[j] ** 2)
    return (point.tol / 4) ** 2 * point.unit / (1 + factor.l2 * stretch)


cdef void correct_for_lag(Iterate point, ActiveFactor factor, const double* direction,
                          double size, double* step, double* change) noexcept nogil:
    """Scale `step` to its best length, and find what all of it takes from `factor.half`."""
    cdef Py_ssize_t i
    for i in range(factor.size):
        change[i] = (point.l2 - factor.l2) * point.terms[factor.members[i]].l2 * step[i]
    factor.forward(&change, 1)
    for i in range(factor.size):
        change[i] += direction[i]
    cdef double curvature = simd.dot(direction, change, factor.size)
    cdef double best = size / curvature if curvature > 0 else 0
    for i in range(factor.size):
        step[i] *= best
        change[i] *= best


cdef double find_room(Iterate point, ActiveFactor factor, const double* side, const double* step,
                      double* room) noexcept nogil:
    """The share of `step` at which each member would stop, or infinity; return the least, or 1."""
    cdef Py_ssize_t i, j
    cdef double length = 1, value
    cdef Term piece
    for i in range(factor.size):
        j = factor.members[i]
        piece, value = segment(point.term(j), side[j]), point.coef[j] + step[i]
        room[i] = INFINITY
        if value <= piece.lower or value >= piece.upper:
            room[i] = min((clipped(piece, value) - point.coef[j]) / step[i], 1) if step[i] else 0
            length = min(length, room[i])
    return length


cdef bint advance(Iterate point, ActiveFactor factor, const double* side, const double* step,
                  const double* room, double length) noexcept nogil:
    """Take this share of `step`, and tell whether anything moved."""
    cdef Py_ssize_t i, j
    cdef double* coef = point.coef
    cdef double value
    cdef bint moved = False
    for i in range(factor.size):
        j = factor.members[i]
        value = coef[j] + length * step[i]
        if room[i] != INFINITY:
            # Overshooting lands those that block exactly on their limit.
            value = clipped(segment(point.term(j), side[j]),
                            coef[j] + 2 * step[i] if room[i] <= length else value)
        moved |= value != coef[j]
        coef[j] = value
    return moved
