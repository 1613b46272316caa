"""One Cholesky solve in double precision, for systems whose condition allows it."""

import numpy as np

from libc.math cimport fabs, sqrt

from fastreg.kernels.blas cimport trsv
from fastreg.kernels.cholesky cimport Triangle, factor_in_place, triangle_at, triangle_room
from fastreg.kernels.fresh cimport values_of
from fastreg.kernels.lapack cimport cholesky_solve, reciprocal_condition

# Up to so many rights are solved one by one, which wakes no thread of the BLAS.
cdef Py_ssize_t few_rights = 4
FEW_RIGHTS = few_rights


def solve_definite(const double[:, :] matrix, const double[::1] diagonal, const double[::1] lift,
                   rights, double largest_condition):
    """Solve `matrix + diag(diagonal) + outer(lift, lift)` for each row of `rights`.

    `matrix` must be symmetric and positive semidefinite. Without a `lift`,
    the system is first scaled to a unit diagonal. Returns None if it is too ill conditioned.
    """
    cdef Py_ssize_t n = diagonal.shape[0], i, j, t
    array = np.array(rights, dtype=np.float64, order="C")
    cdef double[:, ::1] out = array
    if (not 0 < n == matrix.shape[0] == matrix.shape[1] == out.shape[1] or not out.shape[0]
            or (n > 1 and matrix.strides[1] != 8) or (lift is not None and lift.shape[0] != n)):
        raise ValueError("the arrays do not match")
    memory = np.zeros(triangle_room(n))
    cdef Triangle factor = triangle_at(values_of(memory), n)
    cdef double* scales = factor.scales
    cdef double* lifted = factor.spare
    cdef double* sizes = lifted + n
    cdef double* row
    cdef const double* source
    cdef double norm = 0, least = 1e300, total
    cdef bint is_lifted = lift is not None, sound
    with nogil:
        for i in range(n):
            total = matrix[i, i] + diagonal[i]
            scales[i] = 1 if is_lifted or not total > 0 else 1 / sqrt(total)
            lifted[i] = lift[i] if is_lifted else 0
            least = min(least, diagonal[i] * scales[i] * scales[i])
        for i in range(n):
            row, source = factor.cells + i * factor.ld, &matrix[i, 0]
            for j in range(i, n):
                row[j] = source[j] * scales[i] * scales[j] + lifted[i] * lifted[j]
            row[i] += diagonal[i] * scales[i] * scales[i]
            norm += row[i]
        # The trace and the least penalty bound the condition; failing that, it is estimated.
        sound = norm < largest_condition * least
        if sound:
            sound = factor_in_place(factor)
        else:
            norm = 0
            for i in range(n):
                row, total = factor.cells + i * factor.ld, 0
                for j in range(i + 1, n):
                    total += fabs(row[j])
                    sizes[j] += fabs(row[j])
                sizes[i] += total + fabs(row[i])
            for i in range(n):
                norm = max(norm, sizes[i])
            sound = factor_in_place(factor) and largest_condition * (
                reciprocal_condition(b"L", n, factor.cells, factor.ld, norm, sizes)) > 1
        for t in range(out.shape[0] if sound else 0):
            for j in range(n):
                out[t, j] *= scales[j]
            if out.shape[0] <= few_rights:
                trsv(b"L", b"N", n, factor.cells, factor.ld, &out[t, 0])
                trsv(b"L", b"T", n, factor.cells, factor.ld, &out[t, 0])
        if sound and out.shape[0] > few_rights:
            cholesky_solve(b"L", n, factor.cells, factor.ld, out.shape[0], &out[0, 0])
        for t in range(out.shape[0] if sound else 0):
            for j in range(n):
                out[t, j] *= scales[j]
    return array if sound else None
