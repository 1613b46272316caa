/* Products over lists of runs that lie anywhere in memory and have any length. */
#include "list_dots.h"

INLINE void subtract_group(const double *const *runs, const double *factors, ptrdiff_t n,
                           double *restrict total, int count)
{
    const double *run[2 * LIST_STEP];
    vec factor[2 * LIST_STEP];
    UNROLLED for (int g = 0; g < count; g++) run[g] = runs[g], factor[g] = splat(-factors[g]);
    ptrdiff_t i = 0;
    for (; i + FR_LANES <= n; i += FR_LANES) {
        vec sum = load(total + i);
        UNROLLED for (int g = 0; g < count; g++) sum = multiply_add(load(run[g] + i), factor[g], sum);
        store(total + i, sum);
    }
    for (; i < n; i++)
        UNROLLED for (int g = 0; g < count; g++) total[i] -= run[g][i] * factors[g];
}

static void subtract_multiples(const double *const *runs, const double *factors, ptrdiff_t count,
                               ptrdiff_t n, double *total)
{
    ptrdiff_t g = 0;
    for (; g + 2 * LIST_STEP <= count; g += 2 * LIST_STEP)
        subtract_group(runs + g, factors + g, n, total, 2 * LIST_STEP);
    for (; g + LIST_STEP <= count; g += LIST_STEP)
        subtract_group(runs + g, factors + g, n, total, LIST_STEP);
    for (; g < count; g++) subtract_group(runs + g, factors + g, n, total, 1);
}

static void subtract_symmetric(const double *matrix, ptrdiff_t ld, ptrdiff_t n,
                               const double *vector, double *restrict total)
{
    for (ptrdiff_t first = 0; first < n; first += LIST_STEP) {
        ptrdiff_t height = smaller(LIST_STEP, n - first), i = 0;
        const double *rows = matrix + first * ld;
        if (height == LIST_STEP) {
            vec sum[LIST_STEP] = {{0}}, factor[LIST_STEP];
            UNROLLED for (int r = 0; r < LIST_STEP; r++) factor[r] = splat(-vector[first + r]);
            for (; i + FR_LANES <= first; i += FR_LANES) {
                vec above = load(total + i), values = load(vector + i);
                UNROLLED for (int r = 0; r < LIST_STEP; r++) {
                    vec cells = load(rows + r * ld + i);
                    IN_REGISTER(cells);
                    above = multiply_add(cells, factor[r], above);
                    sum[r] = multiply_add(cells, values, sum[r]);
                }
                store(total + i, above);
            }
            UNROLLED for (int r = 0; r < LIST_STEP; r += 2)
                *(pair *)(total + first + r) -= lane_sums(sum[r], sum[r + 1]);
        }
        for (ptrdiff_t r = 0; r < height; r++) {
            const double *row = rows + r * ld;
            double own = row[first + r] * vector[first + r];
            for (ptrdiff_t j = i; j < first + r; j++) {
                total[j] -= row[j] * vector[first + r];
                own += row[j] * vector[j];
            }
            total[first + r] -= own;
        }
    }
}
