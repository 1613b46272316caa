/* Dot products between lists of runs that lie anywhere in memory and have any length. */
#include "vector.h"

enum { LIST_STEP = 4, MOST_RIGHT = FR_REGISTERS == 32 ? 6 : 3 };

INLINE void dots_tile(const double *const *left, const double *const *right, ptrdiff_t n,
                      double *out, ptrdiff_t ld_out, int n_right)
{
    /* A single right-hand run needs two sums a pair to keep the multipliers busy. */
    const int depth = n_right == 1 ? 2 : 1;
    vec sum[MOST_RIGHT][LIST_STEP] = {{{0}}};
    ptrdiff_t i = 0;
    for (; i + depth * FR_LANES <= n; i += depth * FR_LANES) {
        vec b[MOST_RIGHT];
        UNROLLED for (int r = 0; r < n_right * depth; r++)
            b[r] = load(right[r / depth] + i + r % depth * FR_LANES);
        UNROLLED for (int l = 0; l < LIST_STEP; l++)
            UNROLLED for (int d = 0; d < depth; d++) {
                vec a = load(left[l] + i + d * FR_LANES);
                IN_REGISTER(a);
                UNROLLED for (int r = d; r < n_right + d; r++)
                    sum[r][l] = multiply_add(a, b[r], sum[r][l]);
            }
    }
    if (depth == 2 && i + FR_LANES <= n) {
        UNROLLED for (int l = 0; l < LIST_STEP; l++)
            sum[0][l] = multiply_add(load(left[l] + i), load(right[0] + i), sum[0][l]);
        i += FR_LANES;
    }
    if (depth == 2) UNROLLED for (int l = 0; l < LIST_STEP; l++) sum[0][l] += sum[1][l];
    UNROLLED for (int r = 0; r < n_right; r++)
        UNROLLED for (int l = 0; l < LIST_STEP; l += 2) {
            pair total = lane_sums(sum[r][l], sum[r][l + 1]);
            for (ptrdiff_t rest = i; rest < n; rest++)
                total += (pair){left[l][rest], left[l + 1][rest]} * right[r][rest];
            *(pair *)(out + r * ld_out + l) = total;
        }
}

static void dots(const double *const *left, ptrdiff_t n_left, const double *const *right,
                 ptrdiff_t n_right, ptrdiff_t n, double *const *out)
{
    for (ptrdiff_t l = 0; l < n_left; l += LIST_STEP) {
        const double *group[LIST_STEP];
        double tile[MOST_RIGHT * LIST_STEP];
        UNROLLED for (int g = 0; g < LIST_STEP; g++) group[g] = left[smaller(l + g, n_left - 1)];
        for (ptrdiff_t r = 0; r < n_right; r += MOST_RIGHT) {
            ptrdiff_t count = smaller(MOST_RIGHT, n_right - r);
            switch (count) {
#define CASE(size) \
    case size: dots_tile(group, right + r, n, tile, LIST_STEP, smaller(size, MOST_RIGHT)); break;
                CASE(1) CASE(2) CASE(3) CASE(4) CASE(5) CASE(6)
#undef CASE
            }
            for (ptrdiff_t t = 0; t < count; t++)
                UNROLLED for (int g = 0; g < LIST_STEP; g++)
                    if (l + g < n_left) out[r + t][l + g] = tile[t * LIST_STEP + g];
        }
    }
}
