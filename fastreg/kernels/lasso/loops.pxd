from libc.stdint cimport int32_t, int64_t

from fastreg.kernels.dispatch cimport fr_matrix, fr_span


# lasso.h documents each member.
cdef extern from "lasso.h" nogil:
    enum:
        FR_SCREEN_COLUMNS
        FR_SCREEN_SLACK
        FR_SPARSE_VECTORS

    ctypedef struct fr_sparse:
        const double* values
        const int32_t* rows
        const int64_t* starts

    ctypedef struct fr_nets:
        const double* terms
        const double* norms
        double* partial
        double* coef
        double overshoot
        double[FR_SPARSE_VECTORS] l1, l2, lift, moved

    ctypedef struct fr_screen:
        const float* vectors
        const int64_t* rows
        const double* roots
        Py_ssize_t n_vectors, n_padded, ld_out

    ctypedef struct fr_lasso_loops:
        void dots(const double**, Py_ssize_t, const double**, Py_ssize_t, Py_ssize_t,
                  double**) nogil
        void subtract_multiples(const double**, const double*, Py_ssize_t, Py_ssize_t,
                                double*) nogil
        void subtract_symmetric(const double*, Py_ssize_t, Py_ssize_t, const double*, double*) nogil
        void measure_rows(const fr_matrix*, const fr_screen*, const double*, double*,
                          double*) nogil
        void screen_rows(const fr_matrix*, const fr_screen*, const double*, const double*,
                         float*) nogil
        void screen_columns(const double*, const fr_screen*, const double*, float*, float*,
                            const fr_span*) nogil
        void sparse_dots(const fr_sparse*, const int64_t*, Py_ssize_t, const double*, double*) nogil
        void subtract_sparse(const fr_sparse*, const int64_t*, const double*, Py_ssize_t,
                             double*) nogil
        void screen_sparse(const fr_sparse*, Py_ssize_t, const double*, const double*, Py_ssize_t,
                           float*, Py_ssize_t) nogil
        void sweep_nets(const fr_sparse*, const double*, double, const int64_t*, Py_ssize_t,
                        fr_nets*) nogil

    const fr_lasso_loops* fr_lasso_loops_for(int lanes)
