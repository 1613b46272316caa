/* The predictions of a linear model on a block, which is as in kernels.h. */
#include "vector.h"

enum { STRIP = FR_ROW_STEP / FR_LANES, COLUMNS_PER_FETCH = 4 };

/* out = block . coef, less any targets, while fetching `bytes` of the upcoming memory. */
INLINE void predict_block(const double *block, ptrdiff_t ld, ptrdiff_t n_rows, ptrdiff_t width,
                          const double *coef, const double *targets, double *out,
                          fr_upcoming *upcoming, ptrdiff_t bytes)
{
    ptrdiff_t n_fetches = n_rows / FR_ROW_STEP * (width / COLUMNS_PER_FETCH + 1);
    ptrdiff_t share = (bytes + n_fetches - 1) / n_fetches;
    for (ptrdiff_t r = 0; r < n_rows; r += FR_ROW_STEP) {
        const double *rows = block + r;
        vec sum[2][STRIP] = {{{0}}};
        ptrdiff_t j = 0;
        for (; j + COLUMNS_PER_FETCH <= width; j += COLUMNS_PER_FETCH) {
            fetch(upcoming, share);
            UNROLLED for (int k = 0; k < COLUMNS_PER_FETCH; k++)
                UNROLLED for (int v = 0; v < STRIP; v++) {
                    vec *to = &sum[FR_LANES > 2 && k % 2][v];
                    *to = multiply_add(load(rows + (j + k) * ld + v * FR_LANES), splat(coef[j + k]),
                                       *to);
                }
        }
        fetch(upcoming, share);
        for (; j < width; j++)
            UNROLLED for (int v = 0; v < STRIP; v++)
                sum[0][v] = multiply_add(load(rows + j * ld + v * FR_LANES), splat(coef[j]),
                                         sum[0][v]);
        UNROLLED for (int v = 0; v < STRIP; v++) {
            ptrdiff_t at = r + v * FR_LANES;
            store(out + at, sum[0][v] + sum[1][v] - (targets ? load(targets + at) : splat(0)));
        }
    }
}
