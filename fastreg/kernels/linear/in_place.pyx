"""Products with a wide matrix of floats, whose rows or columns are read where they lie."""

from libc.string cimport memset

from fastreg.kernels.dispatch cimport FR_FLOAT32, FR_FLOAT64, FR_ROW_STEP, fr_matrix, lanes, simd
from fastreg.kernels.linear.loops cimport fr_linear_loops, fr_linear_loops_for, fr_runs
from fastreg.kernels.padding cimport aligned
from fastreg.kernels.scratch cimport release, zeroed
from fastreg.kernels.table cimport NUMBERS, Table

cdef const fr_linear_loops* loops = fr_linear_loops_for(lanes)

cdef enum:
    SHORTEST_RUN = 8
    # Of the vectors, in a stretch of the dot products; so that they stay in L1 or L2.
    STRETCH_VALUES = 1 << 15
    # More vectors are worth a copy of each band of columns, from which a product is stored once.
    FEW_VECTORS = 24


def strides_in_place(Table table not None):
    """The strides of the features, if they are one matrix that `set_products` reads; else None."""
    cdef fr_matrix matrix = table.panels.matrix
    cdef Py_ssize_t size = 8 if matrix.dtype == FR_FLOAT64 else 4
    if (table.panels.kind == NUMBERS and table.panels.width == table.n_features
            and not table.panels.n_chunks and not table.panels.is_derived
            and matrix.dtype in (FR_FLOAT64, FR_FLOAT32)
            and size in (matrix.row_stride, matrix.column_stride)
            and min(table.n_rows, table.n_features) >= SHORTEST_RUN):
        return matrix.row_stride, matrix.column_stride
    return None


cdef Py_ssize_t set_bands(fr_matrix cells, fr_runs job, Py_ssize_t start) except -1:
    """Do the whole bands of a job whose runs are rows, and return the number of columns done."""
    cdef Py_ssize_t n = job.n_runs, done = 0, r
    cdef Py_ssize_t band = 48 * max(1, min(STRETCH_VALUES // (48 * n), 8)), ld = band + 8
    cdef fr_matrix columns = fr_matrix(cells.data, cells.column_stride, cells.row_stride, n,
                                       cells.dtype, 0)
    cdef void* memory = zeroed((n + 1) * ld + 8, sizeof(double))
    cdef double* block = aligned(memory)
    cdef double* ones = block + n * ld
    with nogil:
        for r in range(band):
            ones[r] = 1
        while done + FR_ROW_STEP <= job.length:
            band = min(band, (job.length - done) // FR_ROW_STEP * FR_ROW_STEP)
            simd.pack(&columns, start + done, NULL, band, job.across, block, ld)
            loops.scale_rows(block, ld, band, n, job.along + done, ones, block)
            for r in range(n):
                if job.across[r] != job.across[r]:
                    memset(block + r * ld, 0, band * sizeof(double))
            simd.combine(block, ld, band, n, job.vectors, n, job.n_vectors, job.out + done,
                         job.ld_out)
            done += band
    release(memory)
    return done


def set_products(matrix, const double[::1] row_offsets, const double[::1] column_offsets,
                 bint squared, const double[:, ::1] vectors, double[:, ::1] out,
                 Py_ssize_t start, Py_ssize_t stop):
    """Set those columns of `out` to `vectors @ cells[:, start:stop]`.

    The cells are the matrix less both offsets; with `squared`, the second of two vectors takes
    their squares. A row whose offset is NaN is left out, whatever it holds.
    """
    cdef Table table = Table(row_offsets.shape[0], (matrix,))
    cdef fr_matrix cells = table.panels.matrix
    cdef Py_ssize_t n = table.n_rows, k = vectors.shape[0], done = 0, stretch, t
    cdef Py_ssize_t size = 8 if cells.dtype == FR_FLOAT64 else 4
    if (cells.dtype not in (FR_FLOAT64, FR_FLOAT32) or n < SHORTEST_RUN
            or size not in (cells.row_stride, cells.column_stride) or vectors.shape[1] != n
            or out.shape[0] != k or (squared and k != 2)
            or not 0 <= start <= stop <= cells.width
            or not cells.width == column_offsets.shape[0] == out.shape[1]):
        raise ValueError("the arrays do not match the matrix")
    if start == stop or not k:
        return
    cdef fr_runs runs = fr_runs(
        NULL, cells.row_stride, size, n, stop - start, &row_offsets[0], &column_offsets[start],
        squared, &vectors[0, 0], &out[0, start], k, n, cells.width)
    cdef Py_ssize_t banded = set_bands(cells, runs, start) if k > FEW_VECTORS else 0
    start, runs.length = start + banded, runs.length - banded
    cdef const char* data = cells.data + start * cells.column_stride
    runs.data, runs.along, runs.out = data, runs.along + banded, runs.out + banded
    with nogil:
        for t in range(k):
            memset(runs.out + t * cells.width, 0, runs.length * sizeof(double))
        if cells.row_stride != size:
            loops.combine_runs(&runs)
        else:
            runs.stride, runs.n_runs, runs.across = cells.column_stride, stop - start, runs.along
            stretch = max(STRETCH_VALUES // k, 256)
            while done < n:
                runs.length = stretch if n - done >= 2 * stretch else n - done
                runs.data, runs.along = data + done * size, &row_offsets[done]
                runs.vectors = &vectors[0, done]
                loops.dot_runs(&runs)
                done += runs.length
