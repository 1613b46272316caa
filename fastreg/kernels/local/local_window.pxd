from libc.stdint cimport int64_t

from fastreg.kernels.local.local_points cimport PointTable

# local.h documents each member.
cdef extern from "local.h" nogil:
    const double FR_EDGE, FR_GAUSSIAN_END
    enum:
        FR_BATCH, FR_GAUSSIAN_TERMS, FR_MOST_POWERS, FR_RUN

    ctypedef struct fr_shape:
        int inner, outer

    ctypedef struct fr_bracket:
        double mass, largest, next

    ctypedef struct fr_runs:
        const double* masses
        const double* weights
        const double* targets
        const double* coordinates
        Py_ssize_t ld, n_dims
        int64_t* starts
        Py_ssize_t count

    ctypedef struct fr_kernel:
        fr_shape shape
        double radius_squared, nearest

    ctypedef struct fr_boxes:
        const int64_t* starts
        const double* masses
        const double* bounds
        Py_ssize_t ld, n_dims, count
        double* near
        double* far
        int64_t* inner
        int64_t* shell
        Py_ssize_t n_inner, n_shell
        double inner_mass

    ctypedef struct fr_sieve:
        const double* squares
        Py_ssize_t n
        double low, high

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
        double distances(const fr_runs*, const double*, double*, double*) nogil
        void sort_boxes(fr_boxes*, const double*, double, double) nogil
        fr_bracket bracket(const double*, const double*, Py_ssize_t, double) nogil
        Py_ssize_t sift(fr_sieve, const double*, Py_ssize_t, const int64_t*, Py_ssize_t, double*,
                        Py_ssize_t) nogil
        Py_ssize_t runs_within(const fr_runs*, const double*, double, int64_t*) nogil
        int products(const fr_runs*, const double*, const double*, fr_kernel, int, double*,
                     Py_ssize_t) nogil
        void weigh(double*, double*, Py_ssize_t, fr_kernel) nogil
        void roots(const double*, Py_ssize_t, double*) nogil
        void times_centred(const double*, const double*, double, Py_ssize_t, double*) nogil
        void add_powers(const fr_sweep*, Py_ssize_t, Py_ssize_t, int, fr_power_sums*) nogil
        void advance(fr_sweep*, const Py_ssize_t*, int, double*) nogil
        void solve(fr_batch*, Py_ssize_t, fr_shape, int, int) nogil

    const fr_local_loops* fr_local_loops_for(int lanes)


cdef const fr_local_loops* loops


cdef struct Estimate:
    double value
    double leverage  # of a point of unit weight at the query
    double variance  # for noise of variance 1 / weight


cdef class Window:
    cdef PointTable points
    cdef fr_shape shape
    cdef fr_runs runs
    cdef Py_ssize_t n_dims, degree, n_terms, ld
    cdef double width, mass
    cdef bint leaves_out, wants_variance, has_radii, has_places
    cdef const double[:, ::1] given
    cdef const double* queries
    cdef Py_ssize_t n_queries, query_step, dimension_step
    cdef const double[::1] radii
    cdef const int64_t[::1] places
    cdef double[:, ::1] out
    cdef readonly Py_ssize_t n_empty
    cdef void* memory
    cdef double* squares
    cdef double* block
    cdef double* sums
    cdef double* centre
    cdef double* terms
    cdef double* solution

    cdef void read_from(self, const double* table, Py_ssize_t ld) noexcept
    cdef Estimate estimate(self, const double* query, double radius) noexcept nogil
    cdef Estimate estimate_stably(self, const double* query, fr_kernel kernel) noexcept nogil
    cdef void expand(self, Py_ssize_t start, Py_ssize_t n) noexcept nogil

    cdef inline double coordinate(self, Py_ssize_t q, Py_ssize_t j) noexcept nogil:
        return self.queries[q * self.query_step + j * self.dimension_step]

    cdef inline void keep(self, Py_ssize_t q, Estimate estimate) noexcept nogil:
        (<Estimate*>&self.out[self.places[q] if self.has_places else q, 0])[0] = estimate
