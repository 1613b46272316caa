from fastreg.kernels.optimize.crew cimport Crew


# optimize.h documents these.
cdef extern from "optimize.h" nogil:
    ctypedef struct fr_rows:
        char* data
        Py_ssize_t stride, count
        bint single

    ctypedef struct fr_operands:
        const double* scales
        const double* x
        const double* gradient
        const double* coef
        const double* unscaled
        double* next_x
        double* copy
        double* next_gradient
        double* direction
        fr_rows rows
        const Py_ssize_t* order
        Py_ssize_t row, earlier
        double factor

    ctypedef struct fr_targets:
        double* values
        double factor
        bint replaced

    ctypedef void (*fr_sweep)(const fr_operands*, Py_ssize_t, Py_ssize_t, double*) noexcept nogil

    ctypedef struct fr_optimize_loops:
        fr_sweep move, scale, difference, conjugate, dots, mix
        double gaps(const double*, const double*, const double*, double, Py_ssize_t, double*) nogil
        void normal_product(fr_rows, Py_ssize_t, const double*, const double*, fr_targets,
                            const double*, double*) nogil

    const fr_optimize_loops* fr_optimize_loops_for(int lanes)


# The optimisers work in the units x / scales. Scales are powers of two, so nothing is rounded.
cdef struct Point:
    double* x
    double* gradient  # times the scales
    double value


# Products among a step s, the change y of the gradient, and the point x that it reached.
cdef struct Step:
    double ss, sy, yy, xx
    double sy0, ys0  # with an earlier s0 and y0


cdef class Vectors:
    cdef Py_ssize_t size
    cdef Point here, trial
    cdef double* scales
    cdef bint has_one_scale, runs_outward
    cdef double* direction
    cdef fr_operands operands
    cdef fr_sweep sweep
    cdef double[:, ::1] totals
    cdef object memory
    cdef Crew crew

    cdef const double* run(self, fr_sweep sweep, Py_ssize_t n_totals) except NULL nogil
    cdef bint move(self, double length, double* copy) except -1 nogil
    cdef double scale(self, double* gradient, const double* unscaled=*) except? -1 nogil
    cdef int store_step(self, fr_rows rows, Py_ssize_t row, Py_ssize_t earlier, double factor,
                        Step* step) except -1 nogil
    cdef double conjugate(self, const double* shares) except? -1 nogil
    cdef const double* dots(self, fr_rows rows, const Py_ssize_t* order,
                            Py_ssize_t row) except NULL nogil
    cdef double mix(self, double factor, fr_rows rows, const Py_ssize_t* order,
                    const double* coef) except? -1 nogil
