from libc.stdint cimport int64_t
from libc.string cimport memcpy

from fastreg.kernels.packer cimport Packer

cdef extern from "../basis/simd/pieces.h" nogil:
    ctypedef struct fr_pieces:
        Py_ssize_t n_breaks, order, n_local
        const double* breaks
        const double* origins
        const double* scales
        const double* coefs
        const int64_t* first


cdef inline fr_pieces describe_pieces(object pieces) except *:
    """A view of a `basis.pieces.Pieces`, which the caller keeps alive."""
    cdef const double[::1] breaks = pieces.breaks, origins = pieces.origins, scales = pieces.scales
    cdef const double[:, :, ::1] coefs = pieces.coefs
    cdef const int64_t[::1] first = pieces.first
    cdef Py_ssize_t i, n = breaks.shape[0] + 1, width = pieces.width
    cdef bint is_sound = coefs.shape[1] > 0 and (
        n == origins.shape[0] == scales.shape[0] == coefs.shape[0] == first.shape[0])
    for i in range(first.shape[0]):
        is_sound &= 0 <= first[i] <= width - coefs.shape[2]
    if not is_sound:
        raise ValueError("the pieces do not match their breaks")
    return fr_pieces(n - 1, coefs.shape[1], coefs.shape[2], &breaks[0], &origins[0], &scales[0],
                     &coefs[0, 0, 0], &first[0])


cdef inline const double* weigh_aside(Packer packer, double* spare) noexcept nogil:
    """Apply the weights, and return the block as it was; `spare` has room for a copy."""
    cdef bint changes = packer.table.weighted or packer.table.drop_missing
    if changes:
        memcpy(spare, packer.block, packer.width * packer.ld * sizeof(double))
    packer.apply_weights()
    return spare if changes else packer.block
