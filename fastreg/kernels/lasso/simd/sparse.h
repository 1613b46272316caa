/* Products with the columns of a CSC matrix. */
#include "lasso.h"
#include "vector.h"

static void sparse_dots(const fr_sparse *matrix, const int64_t *chosen, ptrdiff_t count,
                        const double *vector, double *restrict out)
{
    const double *values = matrix->values;
    const int32_t *rows = matrix->rows;
    for (ptrdiff_t i = 0; i < count; i++) {
        ptrdiff_t at = matrix->starts[chosen[i]], stop = matrix->starts[chosen[i] + 1];
        pair low = {0}, high = {0};
        for (; at + 4 <= stop; at += 4) {
            low += *(const pair *)(values + at) * (pair){vector[rows[at]], vector[rows[at + 1]]};
            high += *(const pair *)(values + at + 2)
                    * (pair){vector[rows[at + 2]], vector[rows[at + 3]]};
        }
        low += high;
        double total = low[0] + low[1];
        for (; at < stop; at++) total += values[at] * vector[rows[at]];
        out[i] = total;
    }
}

static void subtract_sparse(const fr_sparse *matrix, const int64_t *chosen, const double *factors,
                            ptrdiff_t count, double *restrict total)
{
    const double *values = matrix->values;
    const int32_t *rows = matrix->rows;
    for (ptrdiff_t i = 0; i < count; i++) {
        ptrdiff_t stop = matrix->starts[chosen[i] + 1];
        double factor = factors[i];
        _Pragma("GCC unroll 4") for (ptrdiff_t at = matrix->starts[chosen[i]]; at < stop; at++)
            total[rows[at]] -= factor * values[at];
    }
}

static void screen_sparse(const fr_sparse *matrix, ptrdiff_t count, const double *scale,
                          const double *vectors, ptrdiff_t n_vectors, float *out, ptrdiff_t ld_out)
{
    enum { PARTS = FR_SPARSE_VECTORS / FR_LANES };
    for (ptrdiff_t j = 0; j < count; j++) {
        vec sum[PARTS] = {{0}};
        for (ptrdiff_t at = matrix->starts[j]; at < matrix->starts[j + 1]; at++) {
            const double *row = vectors + (ptrdiff_t)matrix->rows[at] * FR_SPARSE_VECTORS;
            /* A row that is left out may hold anything. */
            double value = __builtin_isfinite(matrix->values[at]) ? matrix->values[at] : 0;
            UNROLLED for (int part = 0; part < PARTS; part++)
                sum[part] = multiply_add(splat(value), load(row + part * FR_LANES), sum[part]);
        }
        double totals[FR_SPARSE_VECTORS];
        UNROLLED for (int part = 0; part < PARTS; part++)
            store(totals + part * FR_LANES, sum[part] * scale[j]);
        for (ptrdiff_t t = 0; t < n_vectors; t++) out[t * ld_out + j] = (float)totals[t];
    }
}
