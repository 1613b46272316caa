"""Solves exactly on the support, and corrects the support by updates of its Cholesky factor.

`side` holds, for each member of the factor, the sign of its smooth segment, and zero for the rest.
"""

from libc.math cimport INFINITY, copysign
from libc.stdint cimport int64_t
from libc.stdlib cimport qsort

from fastreg.kernels.lasso.active_factor cimport BATCH
from fastreg.kernels.lasso.penalty_terms cimport Term, clipped, force, is_smooth, segment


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
    cdef Py_ssize_t m = point.columns.count, i, j, count = 0
    cdef double* side = point.spare + 2 * m
    cdef Entrant* entrants = <Entrant*>(point.spare + 3 * m)
    cdef bint moved = True
    if point.l2 != factor.l2:
        factor.clear()
        factor.l2 = point.l2
    drop_stuck_members(point, factor)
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
    settle(point, factor, side)

    while True:
        point.n_iter += 1
        point.refresh()
        count = rank_entrants(point, side, entrants)
        if not count or not moved or point.n_iter >= point.max_iter:
            break
        admit(point, factor, side, entrants, min(count, 8 + factor.size // 4),
              entrants[0].urgency > 100 * point.doubt)
        moved = settle(point, factor, side)
    point.find_slopes(factor.members, factor.size)
    return 0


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
            ridges[i] = point.term(j).l2
            forces[i] = force(point.term(j), point.coef[j], point.slope[j])
        if factor.append(point.columns, entering, ridges, forces, size, insist and not first):
            break
        point.spend(size * factor.size * (factor.size + point.columns.cross_work) / 4)
        first += size
    for i in range(old, factor.size):
        j = factor.members[i]
        side[j] = copysign(1, point.coef[j] or force(point.term(j), 0, point.slope[j]))
    return 0


cdef int settle(Iterate point, ActiveFactor factor, double* side) except -1 nogil:
    """Go to the members' optimum, dropping each that meets zero or a bound on the way.

    Returns whether anything moved.
    """
    cdef double* step = point.spare
    cdef double* room = point.spare + point.columns.count
    cdef double* coef = point.coef
    cdef double* half = factor.half
    cdef Py_ssize_t i, j
    cdef double length, value
    cdef bint moved = False, blocked = True
    cdef Term piece
    while blocked:
        factor.backward(step)
        point.spend(factor.size * factor.size)
        length, blocked = 1, False
        for i in range(factor.size):
            j = factor.members[i]
            piece = segment(point.term(j), side[j])
            value = coef[j] + step[i]
            room[i] = INFINITY
            if value <= piece.lower or value >= piece.upper:
                room[i] = (clipped(piece, value) - coef[j]) / step[i] if step[i] else 0
                length, blocked = min(length, room[i]), True
        for i in range(factor.size):
            j = factor.members[i]
            value = coef[j] + length * step[i]
            if room[i] != INFINITY:
                # Overshooting lands those that block exactly on their limit.
                value = clipped(segment(point.term(j), side[j]),
                                coef[j] + 2 * step[i] if room[i] <= length else value)
            moved |= value != coef[j]
            coef[j] = value
            half[i] *= 1 - length
        for i in range(factor.size - 1 if blocked else -1, -1, -1):
            if room[i] <= length:
                side[factor.members[i]] = 0
                factor.remove(i)
    return moved
