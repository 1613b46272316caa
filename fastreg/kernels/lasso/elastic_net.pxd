from fastreg.kernels.lasso.active_factor cimport ActiveFactor
from fastreg.kernels.lasso.columns cimport Columns
from fastreg.kernels.lasso.iterate cimport Iterate
from fastreg.kernels.lasso.penalty_terms cimport Term


cdef class Solver:
    cdef ActiveFactor factor
    cdef readonly bint has_stalled      # whether rounding stopped an exact solve in the last run
    cdef double tol, wasted_sweeps
    cdef Py_ssize_t max_iter

    cdef Iterate start(self, Columns columns, const Term* terms, double* coef)
    cdef double solve(self, Iterate point, double l1, double l2, const double* earlier,
                      double stride) except -1 nogil
    cdef double converge(self, Iterate point, double share, bint exact,
                         double sweeps) except -1 nogil
    cdef double sweeps_for_exact(self, Iterate point) noexcept nogil
