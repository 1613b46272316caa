from libc.stdint cimport int32_t

from fastreg.kernels.dispatch cimport fr_upcoming
from fastreg.kernels.losses.pointwise cimport fr_loss

# sgd.h documents each member.
cdef extern from "sgd.h" nogil:
    ctypedef struct fr_scores:
        double weight, loss, squared_slopes, clipped_errors, small_errors

    ctypedef struct fr_row:
        const double* values
        const int32_t* columns
        Py_ssize_t length

    ctypedef struct fr_record:
        double position, squares, peak, lag

    ctypedef struct fr_sparse_step:
        fr_loss loss
        double gain, l1, l2, sweep, scale, averaged
        Py_ssize_t together
        bint is_new, rescales

    ctypedef struct fr_sgd_loops:
        void predict(const double*, Py_ssize_t, Py_ssize_t, Py_ssize_t, const double*, double*,
                     fr_upcoming*) nogil
        void walk(const fr_sparse_step*, fr_record*, const fr_row*, Py_ssize_t, const double*,
                  double*) nogil
        void coefficients(const fr_sparse_step*, fr_record*, Py_ssize_t, double*) nogil
        void score(fr_loss, Py_ssize_t, const double*, double*, double, double, fr_scores*) nogil
        void spread(const double*, Py_ssize_t, Py_ssize_t, Py_ssize_t, const double*, double*,
                    fr_upcoming*) nogil
        void add_multiple(Py_ssize_t, double, const double*, double*) nogil

    const fr_sgd_loops* fr_sgd_loops_for(int lanes)
