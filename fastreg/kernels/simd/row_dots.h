/* A row-major matrix times one vector, straight from the user's memory. */
#include "read_vector.h"

enum { ROWS_AT_ONCE = 4, READ_AHEAD_BYTES = 1024 };

INLINE int row_dots_as(fr_matrix matrix, ptrdiff_t n_rows, const double *coef, double constant,
                       double *out, ptrdiff_t size)
{
    /* The last vector ends with the row, and gives no weight to the columns that it repeats. */
    ptrdiff_t last = matrix.width - FR_LANES, covered = (matrix.width - 1) / FR_LANES * FR_LANES;
    vec last_coef = load(coef + last);
    for (int lane = 0; lane < covered - last; lane++) last_coef[lane] = 0;
    /* Rows far apart make separate streams, which memory serves faster than one. */
    ptrdiff_t gap = (n_rows + ROWS_AT_ONCE - 1) / ROWS_AT_ONCE;
    pair zero = {0};
    for (ptrdiff_t r = 0; r < gap; r++) {
        ptrdiff_t at[ROWS_AT_ONCE];
        const char *row[ROWS_AT_ONCE];
        vec sum[ROWS_AT_ONCE];
        UNROLLED for (int k = 0; k < ROWS_AT_ONCE; k++) {
            at[k] = smaller(r + k * gap, n_rows - 1);
            row[k] = matrix.data + at[k] * matrix.row_stride;
            sum[k] = splat(0);
        }
        for (ptrdiff_t j = 0; j < covered; j += FR_LANES)
            UNROLLED for (int k = 0; k < ROWS_AT_ONCE; k++) {
                __builtin_prefetch(row[k] + j * size + READ_AHEAD_BYTES);
                sum[k] = multiply_add(read_vector(row[k] + j * size, size), load(coef + j), sum[k]);
            }
        UNROLLED for (int k = 0; k < ROWS_AT_ONCE; k++)
            sum[k] = multiply_add(read_vector(row[k] + last * size, size), last_coef, sum[k]);
        UNROLLED for (int k = 0; k < ROWS_AT_ONCE; k += 2) {
            pair dots = lane_sums(sum[k], sum[k + 1]) + constant;
            out[at[k]] = dots[0], out[at[k + 1]] = dots[1];
            zero += dots * 0;
        }
    }
    return zero[0] + zero[1] == 0;
}

static int row_dots(const fr_matrix *matrix, ptrdiff_t first, ptrdiff_t n_rows, const double *coef,
                    double constant, double *out)
{
    fr_matrix rows = *matrix;
    rows.data += first * rows.row_stride;
    return rows.dtype == FR_FLOAT64 ? row_dots_as(rows, n_rows, coef, constant, out, 8)
                                    : row_dots_as(rows, n_rows, coef, constant, out, 4);
}
