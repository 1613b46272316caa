from fastreg.kernels.lasso.active_factor cimport ActiveFactor
from fastreg.kernels.lasso.iterate cimport Iterate


cdef int pivot(Iterate point, ActiveFactor factor) except -1 nogil
cdef void drop_stuck_members(Iterate point, ActiveFactor factor) noexcept nogil
