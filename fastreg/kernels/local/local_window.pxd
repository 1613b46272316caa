# local.h documents each member.
cdef extern from "local.h" nogil:
    const double FR_EDGE, FR_GAUSSIAN_END
    enum:
        FR_BATCH, FR_GAUSSIAN_TERMS, FR_MOST_POWERS

    ctypedef struct fr_shape:
        int inner, outer

    ctypedef struct fr_bracket:
        double mass, largest, next

    ctypedef struct fr_power_sums:
        double powers[2 * FR_MOST_POWERS]
        double magnitude

    ctypedef struct fr_sweep:
        const double* x
        const double* w
        const double* y
        double centre, scale
        int n_powers
        Py_ssize_t ends[3]
        fr_power_sums sums[3]

    ctypedef struct fr_batch:
        double sides[FR_BATCH][2][2 * FR_MOST_POWERS]
        double gaps[FR_BATCH]
        double radii[FR_BATCH]
        double scales[FR_BATCH]
        double weights[FR_BATCH]
        double values[FR_BATCH]
        double leverages[FR_BATCH]
        double variances[FR_BATCH]

    ctypedef struct fr_local_loops:
        void distances(const double*, Py_ssize_t, Py_ssize_t, Py_ssize_t, const double*,
                       double*) nogil
        fr_bracket bracket(const double*, const double*, Py_ssize_t, double) nogil
        Py_ssize_t select(const double*, Py_ssize_t, double, Py_ssize_t, Py_ssize_t*) nogil
        void weigh(double*, const double*, Py_ssize_t, fr_shape, double, double, double*) nogil
        void roots(const double*, Py_ssize_t, double*) nogil
        void times_centred(const double*, const double*, double, Py_ssize_t, double*) nogil
        void add_powers(const fr_sweep*, Py_ssize_t, Py_ssize_t, int, fr_power_sums*) nogil
        void advance(fr_sweep*, const Py_ssize_t*, int, double*) nogil
        void solve(fr_batch*, Py_ssize_t, fr_shape, int, int) nogil

    const fr_local_loops* fr_local_loops_for(int lanes)


cdef const fr_local_loops* loops

# The rows of a table of points. Its columns are followed by FR_ROW_STEP finite ones.
cdef enum:
    MASSES
    WEIGHTS
    TARGETS
    COORDINATES


cdef struct Estimate:
    double value
    double leverage  # of a point of unit weight at the query
    double variance  # for noise of variance 1 / weight


cdef class Window:
    cdef fr_shape shape
    cdef Py_ssize_t n_dims, degree, n_terms, capacity
    cdef bint leaves_out, wants_variance
    cdef double level
    cdef readonly Py_ssize_t n_empty
    cdef void* memory
    cdef double* squares
    cdef double* weighted
    cdef double* block
    cdef double* sums
    cdef double* centre
    cdef double* terms
    cdef double* solution

    cdef void measure(self, const double* points, Py_ssize_t ld, Py_ssize_t n,
                      const double* query) noexcept nogil
    cdef Estimate fit(self, const double* points, Py_ssize_t ld, Py_ssize_t n, const double* query,
                      double radius) noexcept nogil
    cdef void expand(self, const double* points, Py_ssize_t ld, const double* factors,
                     Py_ssize_t n) noexcept nogil
