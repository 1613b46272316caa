"""A few vectors times some rows of a wide, row-major matrix."""

from libc.stdint cimport int64_t

from fastreg.kernels.dispatch cimport FR_FLOAT32, FR_FLOAT64, fr_matrix, lanes
from fastreg.kernels.subsets.loops cimport FR_RUN_STEP, fr_subset_loops_for

ctypedef fused number:
    float
    double


def add_row_products(const number[:, :] matrix, const int64_t[::1] rows, const double[::1] shift,
                     const double[:, ::1] vectors, double[:, :] out):
    """Add `vectors @ (matrix[rows] - shift)` to `out`. `rows` must be in ascending order."""
    cdef Py_ssize_t width = matrix.shape[1], n_rows = rows.shape[0]
    if (matrix.strides[1] != sizeof(number) or out.strides[1] != 8 or width < FR_RUN_STEP
            or shift.shape[0] != width or out.shape[1] != width or vectors.shape[1] != n_rows
            or out.shape[0] != vectors.shape[0] or not n_rows
            or not 0 <= rows[0] <= rows[n_rows - 1] < matrix.shape[0]):
        raise ValueError("the arrays do not match the matrix")
    cdef fr_matrix band = fr_matrix(<const char*>&matrix[0, 0], matrix.strides[0], sizeof(number),
                                    width, FR_FLOAT64 if number is double else FR_FLOAT32, 0)
    with nogil:
        fr_subset_loops_for(lanes).add_row_products(
            &band, &rows[0], n_rows, &shift[0], &vectors[0, 0], vectors.shape[0], &out[0, 0],
            out.strides[0] // 8)
