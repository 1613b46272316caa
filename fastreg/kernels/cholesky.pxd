from fastreg.kernels.double_double cimport Pairs
from fastreg.kernels.lapack cimport lapack_int

# triangles.h documents each member.
cdef extern from "triangles.h" nogil:
    enum: FR_STRIP

    ctypedef struct fr_triangle_loops:
        bint factor(double*, Py_ssize_t, Py_ssize_t) nogil
        void invert_strip(const double*, Py_ssize_t, Py_ssize_t, double*) nogil
        void combine_rows(const double*, const double*, Py_ssize_t, Py_ssize_t, double*) nogil

    const fr_triangle_loops* fr_triangle_loops_for(int lanes)


# Row j holds its products from column j on, at `cells[j * ld + j]`; to LAPACK, that is "L".
cdef struct Triangle:
    Py_ssize_t size, ld
    double* cells
    double* scales
    double* spare  # FR_STRIP * ld values
    lapack_int* pivots


cdef const fr_triangle_loops* loops

cdef Py_ssize_t triangle_room(Py_ssize_t size) noexcept nogil
cdef Triangle triangle_at(double* zeros, Py_ssize_t size) noexcept nogil
cdef bint factor_in_place(Triangle triangle) noexcept nogil
cdef bint factor_in_order(Pairs system, Triangle triangle, double unused) noexcept nogil
cdef double fill_whitener(Triangle triangle, Py_ssize_t rank, double* whitener) noexcept nogil
cdef double regress_column(Pairs system, Py_ssize_t row, const double* whitener, Py_ssize_t rank,
                           double* high, double* low, double* work) noexcept nogil
