# One coefficient's penalty: l1 |w| + l2 w² / 2 for w from lower to upper, and infinite elsewhere.
# A slope is the column's product with the residual.
from libc.math cimport copysign, fabs, isinf


cdef struct Term:
    double l1, l2, lower, upper


cdef inline double clipped(Term term, double value) noexcept nogil:
    return min(max(value, term.lower), term.upper)


cdef inline double cost(Term term, double value) noexcept nogil:
    return term.l1 * fabs(value) + term.l2 * value * value / 2


cdef inline bint is_smooth(Term term, double value) noexcept nogil:
    return value != 0 and term.lower < value < term.upper


cdef inline double best_value(Term term, double value, double slope, double square) noexcept nogil:
    """The minimiser along this coordinate."""
    cdef double pull = slope + square * value
    if fabs(pull) <= term.l1:
        return clipped(term, 0)
    return clipped(term, (pull - copysign(term.l1, pull)) / (square + term.l2))


cdef inline double force(Term term, double value, double slope) noexcept nogil:
    """How fast the objective falls in the better allowed direction, signed; zero at an optimum."""
    cdef double pull = slope - term.l2 * value
    cdef double up = pull - (term.l1 if value >= 0 else -term.l1)
    cdef double down = pull + (term.l1 if value <= 0 else -term.l1)
    if up > 0 and value < term.upper:
        return up
    return down if down < 0 and value > term.lower else 0


cdef inline Term segment(Term term, double side) noexcept nogil:
    """The smooth piece on one side of zero, with `l1` signed."""
    if term.l1 == 0:
        return term
    if side > 0:
        return Term(term.l1, term.l2, max(term.lower, 0), term.upper)
    return Term(-term.l1, term.l2, term.lower, min(term.upper, 0))


cdef inline double fenchel_gap(Term term, double value, double slope, double doubt,
                               double reach) noexcept nogil:
    """This coefficient's part of the duality gap, for a slope known to within `doubt`.

    Where nothing holds the coefficient back, the gap is that of a move by `reach`.
    """
    cdef double excess = fabs(slope) - term.l1 - doubt, best = clipped(term, 0), rest = 0
    if excess > 0:
        best = clipped(term, copysign(excess / term.l2, slope))
        if isinf(best):
            best, rest = value, excess * reach
    return rest + max(cost(term, value) - cost(term, best) + slope * (best - value), 0)
