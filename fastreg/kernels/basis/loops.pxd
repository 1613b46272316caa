from libc.stdint cimport int64_t

from fastreg.kernels.basis.pieces cimport fr_pieces
from fastreg.kernels.dispatch cimport fr_upcoming

# basis.h documents each member.
cdef extern from "basis.h" nogil:
    enum:
        FR_LEFT_STEP

    ctypedef struct fr_step:
        int64_t column, left, right
        double centre, scale, carry

    ctypedef struct fr_basis_loops:
        void powers(const fr_step*, Py_ssize_t, Py_ssize_t, const double*, Py_ssize_t,
                    const double*, double*, Py_ssize_t) nogil
        void add_pieces(const fr_pieces*, const double*, Py_ssize_t, double*, Py_ssize_t) nogil
        void bumps(const double*, const double*, Py_ssize_t, Py_ssize_t, const double*, Py_ssize_t,
                   const double*, double*, Py_ssize_t) nogil
        void nearest(const double*, Py_ssize_t, Py_ssize_t, const double*, Py_ssize_t,
                     int64_t*) nogil
        void add_products(const double*, Py_ssize_t, Py_ssize_t, const int64_t*, Py_ssize_t,
                          const int64_t*, Py_ssize_t, double*, fr_upcoming*, Py_ssize_t) nogil
        bint widen(const double*, const double*, Py_ssize_t, double*) nogil
        void count(const double*, const double*, Py_ssize_t, double, double, Py_ssize_t,
                   double*) nogil

    const fr_basis_loops* fr_basis_loops_for(int lanes)
