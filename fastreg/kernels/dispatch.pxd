from libc.stdint cimport int64_t

# kernels.h documents each member.
cdef extern from "kernels.h" nogil:
    enum:
        FR_ROW_STEP
        FR_COLUMN_SLACK

    ctypedef enum fr_dtype:
        FR_FLOAT64, FR_FLOAT32
        FR_INT8, FR_INT16, FR_INT32, FR_INT64
        FR_UINT8, FR_UINT16, FR_UINT32, FR_UINT64

    ctypedef struct fr_matrix:
        const char* data
        Py_ssize_t row_stride, column_stride, width
        fr_dtype dtype
        Py_ssize_t read_ahead

    ctypedef struct fr_span:
        const char* start
        Py_ssize_t bytes

    ctypedef struct fr_upcoming:
        fr_span* spans
        Py_ssize_t n_spans, bytes

    ctypedef struct fr_kernels:
        void pack(const fr_matrix*, Py_ssize_t, const int64_t*, Py_ssize_t, const double*, double*,
                  Py_ssize_t) nogil
        void weigh(double*, Py_ssize_t, Py_ssize_t, Py_ssize_t) nogil
        Py_ssize_t tally(const double*, Py_ssize_t, double*) nogil
        Py_ssize_t drop_incomplete(double*, Py_ssize_t, Py_ssize_t, Py_ssize_t) nogil
        void squares(const double*, Py_ssize_t, Py_ssize_t, Py_ssize_t, double*) nogil
        void gram(const double*, Py_ssize_t, Py_ssize_t, Py_ssize_t, Py_ssize_t, double*,
                  Py_ssize_t, fr_upcoming*) nogil
        void gram_extended(const double*, Py_ssize_t, Py_ssize_t, Py_ssize_t, Py_ssize_t, double*,
                           double*, Py_ssize_t, double*, double*, double*, fr_upcoming*) nogil
        void combine(const double*, Py_ssize_t, Py_ssize_t, Py_ssize_t, const double*, Py_ssize_t,
                     Py_ssize_t, double*, Py_ssize_t) nogil
        void cross(const double*, Py_ssize_t, Py_ssize_t, Py_ssize_t, const double*, Py_ssize_t,
                   double*, Py_ssize_t) nogil
        bint row_dots(const fr_matrix*, Py_ssize_t, Py_ssize_t, const double*, double,
                      double*) nogil
        double dot(const double*, const double*, Py_ssize_t) nogil
        bint copy_finite(const double*, Py_ssize_t, double*) nogil
        void axpy_extended(Py_ssize_t, double, double, const double*, const double*, double*,
                           double*) nogil

    const fr_kernels* fr_kernels_for(int lanes)
    int fr_widest_lanes()


# The doubles in a vector of the chosen instruction set, and its loops.
cdef int lanes
cdef const fr_kernels* simd
