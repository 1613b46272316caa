from libc.stdint cimport int64_t, uint8_t

# subsets.h documents each member.
cdef extern from "subsets.h" nogil:
    enum:
        FR_RUN_STEP

    ctypedef struct fr_side:
        double* matrix
        double* levels
        Py_ssize_t ld

    ctypedef struct fr_columns:
        const double* adding
        const double* dropping
        double* spare
        double* spare_inverse
        int64_t* is_free
        double* gains
        double* losses
        double* worths
        Py_ssize_t ld

    ctypedef struct fr_extremes:
        double most_gain, least_loss
        Py_ssize_t strongest

    ctypedef struct fr_subset_loops:
        void sweep(double*, double*, Py_ssize_t, Py_ssize_t, Py_ssize_t, double, double*) nogil
        void doubts(const double*, Py_ssize_t, Py_ssize_t, const uint8_t*, const double*,
                    double*) nogil
        void subtract_rows(const double*, const double*, Py_ssize_t, const double*, Py_ssize_t,
                           Py_ssize_t, double*) nogil
        void add_outer(double*, Py_ssize_t, Py_ssize_t, const double*, double) nogil
        double rotate_in(double*, double*, Py_ssize_t, Py_ssize_t, Py_ssize_t, double*, double,
                         double) nogil
        void column_sums(const double*, const double*, Py_ssize_t, Py_ssize_t, Py_ssize_t, double*,
                         double*) nogil
        double eliminate(const fr_side*, Py_ssize_t, Py_ssize_t) nogil
        void single_moves(const fr_columns*, fr_extremes*) nogil
        double appraise(const fr_columns*, double) nogil
        double best_mix(const fr_columns*, double, double) nogil
        Py_ssize_t sort_above(const double*, Py_ssize_t, double, double*, double*) nogil

    const fr_subset_loops* fr_subset_loops_for(int lanes)
