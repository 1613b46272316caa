# local.h documents each member.
cdef extern from "local.h" nogil:
    const double FR_EDGE, FR_GAUSSIAN_END
    enum:
        FR_MOST_POWERS

    ctypedef struct fr_shape:
        int inner, outer

    ctypedef struct fr_bracket:
        double mass, largest, next

    ctypedef struct fr_power_sums:
        double powers[2 * FR_MOST_POWERS]
        double magnitude

    ctypedef struct fr_local_loops:
        void distances(const double*, Py_ssize_t, Py_ssize_t, Py_ssize_t, const double*,
                       double*) nogil
        fr_bracket bracket(const double*, const double*, Py_ssize_t, double) nogil
        void weigh(double*, const double*, Py_ssize_t, fr_shape, double, double, double*) nogil
        void roots(const double*, Py_ssize_t, double*) nogil
        void times_centred(const double*, const double*, double, Py_ssize_t, double*) nogil
        void add_powers(const double*, const double*, const double*, Py_ssize_t, double, double,
                        int, int, fr_power_sums*) nogil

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
    cdef double[::1] memory
    cdef double* squares
    cdef double* weighted
    cdef double* block
    cdef double* sums
    cdef double* centre
    cdef double* terms
    cdef double* solution

    cdef double radius_holding(self, const double* masses, Py_ssize_t n, double mass,
                               double guess) noexcept nogil
    cdef void measure(self, const double* points, Py_ssize_t ld, Py_ssize_t n,
                      const double* query) noexcept nogil
    cdef Estimate fit(self, const double* points, Py_ssize_t ld, Py_ssize_t n, const double* query,
                      double radius) noexcept nogil
    cdef void expand(self, const double* points, Py_ssize_t ld, const double* factors,
                     Py_ssize_t n) noexcept nogil


cdef inline double solve_local(double* sums, Py_ssize_t ld, Py_ssize_t n_terms, const double* terms,
                               double* solution, Estimate* estimate) noexcept nogil:
    """Solve the products of the terms against their values at the query; return the least pivot.

    `sums` holds a lower triangle, then a row of products with the target. A term that earlier ones
    explain is left out, which lowers the degree where the points cannot support it.
    """
    cdef Py_ssize_t i, j, k
    cdef double* row
    cdef double value, square, least = sums[0]
    # L D L', with the inverse of D on the diagonal.
    for j in range(n_terms):
        row = sums + j * ld
        square, solution[j] = row[j], terms[j]
        for i in range(j):
            for k in range(i):
                row[i] -= row[k] * sums[i * ld + k]
        for i in range(j):
            value = row[i] * sums[i * ld + i]
            row[j] -= value * row[i]
            row[i] = value
            solution[j] -= value * solution[i]
        least = min(least, row[j])
        row[j] = 1 / row[j] if row[j] > 1e-11 * square and row[j] > 1e-290 else 0
    estimate.value = estimate.leverage = 0
    for j in reversed(range(n_terms)):
        solution[j] *= sums[j * ld + j]
        for i in range(j + 1, n_terms):
            solution[j] -= sums[i * ld + j] * solution[i]
        estimate.value += solution[j] * sums[n_terms * ld + j]
        estimate.leverage += solution[j] * terms[j]
    return least
