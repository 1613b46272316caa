from fastreg.kernels.lasso.iterate cimport Iterate


cdef int descend(Iterate point, double most_sweeps) except -1 nogil
