from libc.math cimport fabs
from libc.stdint cimport int64_t

from fastreg.kernels.lasso.columns cimport Columns
from fastreg.kernels.lasso.penalty_terms cimport Term, force


cdef class Iterate:
    cdef Columns columns
    cdef const Term* terms
    cdef const double* norm
    cdef double l1, l2          # multiply the terms' own
    cdef double doubt           # the rounding error in a slope, as a share of its column's norm
    cdef double unit, tol, work
    cdef Py_ssize_t n_candidates, n_usable, n_iter, max_iter
    cdef double* coef
    cdef double* slope
    cdef int64_t* order         # the candidates, then the other usable columns
    # Scratch, with one entry for each column; `spare` has six.
    cdef int64_t* chosen
    cdef double* values
    cdef double* spare

    cdef inline Term term(self, Py_ssize_t j) noexcept nogil:
        cdef const Term* term = self.terms + j
        return Term(self.l1 * term.l1, self.l2 * term.l2, term.lower, term.upper)

    cdef inline double urgency(self, Py_ssize_t j) noexcept nogil:
        """Above `doubt` if this coefficient is not optimal."""
        return fabs(force(self.term(j), self.coef[j], self.slope[j])) / self.norm[j]

    cdef void begin(self, const Term* terms, double* coef) noexcept nogil
    cdef int spend(self, double work) except -1 nogil
    cdef void refresh(self) noexcept nogil
    cdef void find_slopes(self, const int64_t* chosen, Py_ssize_t count) noexcept nogil
    cdef void choose_candidates(self, double share) noexcept nogil
    cdef double objective(self) noexcept nogil
    cdef double gap(self, Py_ssize_t count) noexcept nogil
    cdef double gap_at(self, double shrink, double rss, Py_ssize_t count) noexcept nogil
    cdef double hidden_gap(self) noexcept nogil
    cdef double excess_force(self, Py_ssize_t first, Py_ssize_t stop) noexcept nogil
