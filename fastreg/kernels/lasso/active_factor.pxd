from libc.stdint cimport int64_t

from fastreg.kernels.lasso.columns cimport Columns

cdef enum:
    BATCH = 24


cdef class ActiveFactor:
    cdef Py_ssize_t size, capacity
    cdef double l2          # the ridge penalty that the members were factored with
    cdef double n_wasted    # solves that a factor for the current penalty would have saved
    cdef int64_t* members
    cdef double** rows
    cdef double* half       # L⁻¹ times the right-hand side
    cdef double* rotations

    cdef int reserve(self, Py_ssize_t capacity) except -1
    cdef void clear(self) noexcept nogil
    cdef void forward(self, double** vectors, Py_ssize_t count) noexcept nogil
    cdef void backward(self, const double* vector, double* out) noexcept nogil
    cdef int append(self, Columns columns, const int64_t* entering, const double* ridges,
                    const double* right, Py_ssize_t count, bint insist) except -1 nogil
    cdef void remove(self, Py_ssize_t position) noexcept nogil
