from cpython.mem cimport PyMem_RawCalloc, PyMem_RawFree


cdef inline void* zeroed(Py_ssize_t count, size_t size) except NULL:
    """Memory for the caller to `release`. It comes from Python, so that tracemalloc counts it."""
    cdef void* memory = PyMem_RawCalloc(count + 1, size)
    if memory == NULL:
        raise MemoryError(f"cannot allocate {count * size:,} bytes")
    return memory


cdef inline void release(void* memory) noexcept nogil:
    PyMem_RawFree(memory)
