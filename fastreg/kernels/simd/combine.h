/* Linear combinations of a block's columns. */
#include "vector.h"

enum { MOST_OUTPUTS = FR_REGISTERS >= 32 ? 8 : 6, MOST_VECTORS = 8 };

INLINE void combine_tile(const double *block, ptrdiff_t ld, ptrdiff_t width, const double *coef,
                         ptrdiff_t ld_coef, double *out, ptrdiff_t ld_out, int n_out, int n_vectors)
{
    vec sum[MOST_OUTPUTS][MOST_VECTORS];
    UNROLLED for (int t = 0; t < n_out; t++)
        UNROLLED for (int v = 0; v < n_vectors; v++) sum[t][v] = splat(0);
    for (ptrdiff_t j = 0; j < width; j++)
        UNROLLED for (int t = 0; t < n_out; t++) {
            vec factor = splat(coef[t * ld_coef + j]);
            UNROLLED for (int v = 0; v < n_vectors; v++)
                sum[t][v] = add_product(sum[t][v], load(block + j * ld + v * FR_LANES), factor);
        }
    UNROLLED for (int t = 0; t < n_out; t++)
        UNROLLED for (int v = 0; v < n_vectors; v++) store(out + t * ld_out + v * FR_LANES, sum[t][v]);
}

static void combine(const double *block, ptrdiff_t ld, ptrdiff_t n_rows, ptrdiff_t width,
                    const double *coef, ptrdiff_t ld_coef, ptrdiff_t n_out,
                    double *out, ptrdiff_t ld_out)
{
    ptrdiff_t t = 0;
    for (; t + MOST_OUTPUTS <= n_out; t += MOST_OUTPUTS)
        for (ptrdiff_t r = 0; r < n_rows; r += 2 * FR_LANES)
            combine_tile(block + r, ld, width, coef + t * ld_coef, ld_coef,
                         out + t * ld_out + r, ld_out, MOST_OUTPUTS, 2);
    coef += t * ld_coef, out += t * ld_out;
    switch (n_out - t) {
    case 1:
        for (ptrdiff_t r = 0; r < n_rows; r += FR_ROW_STEP)
            combine_tile(block + r, ld, width, coef, ld_coef, out + r, ld_out, 1,
                         FR_ROW_STEP / FR_LANES);
        break;
#define CASE(count) \
    case count: \
        for (ptrdiff_t r = 0; r < n_rows; r += 2 * FR_LANES) \
            combine_tile(block + r, ld, width, coef, ld_coef, out + r, ld_out, \
                         smaller(count, MOST_OUTPUTS), 2); \
        break;
        CASE(2) CASE(3) CASE(4) CASE(5) CASE(6) CASE(7)
#undef CASE
    }
}
