from libc.stdint cimport uint8_t


cdef class Measure:
    cdef Py_ssize_t n_terms
    cdef uint8_t* member

    cdef int mark(self, tuple terms) except -1
    cdef tuple moved(self, Py_ssize_t leaving, Py_ssize_t entering)
    cdef double stand_at(self, tuple terms) except? -1
    cdef double value_after(self, Py_ssize_t leaving, Py_ssize_t entering) except? -1
