/* Compiled once per instruction set, with FR_LANES and FR_REGISTERS defined. */
#include "in_place.h"

enum { STEP_VECTORS = FR_ROW_STEP / FR_LANES };

static void row_products(const double *a, const double *b, ptrdiff_t ld, ptrdiff_t n_rows,
                         ptrdiff_t width, double *out)
{
    for (ptrdiff_t r = 0; r < n_rows; r += FR_ROW_STEP) {
        vec sum[STEP_VECTORS] = {{0}};
        for (ptrdiff_t j = 0; j < width; j++)
            UNROLLED for (int v = 0; v < STEP_VECTORS; v++) {
                ptrdiff_t at = j * ld + r + v * FR_LANES;
                sum[v] = multiply_add(load(a + at), load(b + at), sum[v]);
            }
        UNROLLED for (int v = 0; v < STEP_VECTORS; v++) store(out + r + v * FR_LANES, sum[v]);
    }
}

static void scale_rows(const double *from, ptrdiff_t ld, ptrdiff_t n_rows, ptrdiff_t width,
                       const double *offsets, const double *factors, double *to)
{
    for (ptrdiff_t j = 0; j < width; j++)
        for (ptrdiff_t r = 0; r < n_rows; r += FR_LANES) {
            vec cells = load(from + j * ld + r);
            if (offsets) cells -= load(offsets + r);
            store(to + j * ld + r, cells * load(factors + r));
        }
}

static int is_moderate(const double *values, ptrdiff_t n)
{
    ivec all = ~(ivec){0};
    for (ptrdiff_t i = 0; i < n; i += FR_LANES) {
        vec size = (vec)((ivec)load(values + i) & INT64_MAX);
        all &= (size < 1e50) & ((size > 1e-50) | (size == 0));
    }
    UNROLLED for (int lane = 1; lane < FR_LANES; lane++) all[0] &= all[lane];
    return all[0] != 0;
}

FR_DEFINE_LOOPS(fr_linear_loops) = {
    .combine_runs = combine_runs,
    .dot_runs = dot_runs,
    .row_products = row_products,
    .scale_rows = scale_rows,
    .is_moderate = is_moderate,
};
