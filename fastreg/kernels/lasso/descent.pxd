from fastreg.kernels.lasso.iterate cimport Iterate


cdef int descend(Iterate point, double share, double most_sweeps) except -1 nogil
cdef int guess_support(Iterate point, double share) except -1 nogil
cdef double missed_force(Iterate point) except -1 nogil
