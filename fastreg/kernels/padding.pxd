cdef inline Py_ssize_t padded(Py_ssize_t count, Py_ssize_t step) noexcept nogil:
    """`count`, rounded up to a multiple of `step`."""
    return (count + step - 1) // step * step


cdef inline double* aligned(void* memory) noexcept nogil:
    """The first cache line in `memory`, which must have eight values to spare."""
    return <double*>((<size_t>memory + 63) // 64 * 64)
