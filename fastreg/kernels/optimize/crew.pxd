from libc.stdint cimport int64_t

# Tasks that run at one time have different lanes, each below the crew's `n_threads`.
ctypedef void (*Task)(void* job, Py_ssize_t index, Py_ssize_t lane) noexcept nogil


cdef extern from "Python.h" nogil:
    # How a task reaches its own part of a job, in a list that nobody changes.
    void* item "PyList_GET_ITEM"(void* parts, Py_ssize_t index)


cdef class Crew:
    cdef readonly Py_ssize_t n_threads
    cdef Task task
    cdef void* job
    cdef int64_t unclaimed  # a range of tasks: its start in the low half, its stop in the high
    cdef int64_t n_helped
    cdef int64_t[::1] is_serving

    cdef int run(self, Task task, void* job, Py_ssize_t count) except -1 nogil
    cdef Py_ssize_t claim(self, bint last) noexcept nogil
