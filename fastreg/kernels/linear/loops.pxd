# linear.h documents each member.
cdef extern from "linear.h" nogil:
    ctypedef struct fr_runs:
        const char* data
        Py_ssize_t stride, item_size, n_runs, length
        const double* across
        const double* along
        bint squared
        const double* vectors
        double* out
        Py_ssize_t n_vectors, ld_vectors, ld_out

    ctypedef struct fr_linear_loops:
        void combine_runs(const fr_runs*) nogil
        void dot_runs(const fr_runs*) nogil
        void row_products(const double*, const double*, Py_ssize_t, Py_ssize_t, Py_ssize_t,
                          double*) nogil
        void scale_rows(const double*, Py_ssize_t, Py_ssize_t, Py_ssize_t, const double*,
                        const double*, double*) nogil
        bint is_moderate(const double*, Py_ssize_t) nogil

    const fr_linear_loops* fr_linear_loops_for(int lanes)
