/* Row weights, which live in column 0 of a block. */
#include <math.h>

#include "vector.h"

static void weigh(double *block, ptrdiff_t ld, ptrdiff_t n_rows, ptrdiff_t width)
{
    /* A negative weight becomes NaN here, and so shows in the sums. */
    for (ptrdiff_t r = 0; r < n_rows; r++) block[r] = sqrt(block[r]);
    for (ptrdiff_t r = 0; r < n_rows; r += 2 * FR_LANES) {
        vec root[2] = {load(block + r), load(block + r + FR_LANES)};
        ivec used[2] = {root[0] != 0, root[1] != 0};
        for (ptrdiff_t j = 1; j < width; j++)
            UNROLLED for (int half = 0; half < 2; half++) {
                double *cell = block + j * ld + r + half * FR_LANES;
                store(cell, keep_where(used[half], load(cell) * root[half]));
            }
    }
}

/* Multiplies mantissas and adds exponents, so that a block needs one logarithm. */
static ptrdiff_t tally(const double *roots, ptrdiff_t n_rows, double *log_weights)
{
    const uvec one = (uvec)splat(1), mantissa = (uvec){0} + ((UINT64_C(1) << 52) - 1);
    vec product = splat(1);
    ivec exponents = {0}, counts = {0};
    for (ptrdiff_t r = 0; r < n_rows; r += FR_LANES) {
        ivec used = load(roots + r) > 0;
        uvec bits = (uvec)keep_where(used, load(roots + r));
        product *= (vec)((bits & mantissa) | one);
        exponents += (ivec)(bits >> 52);
        counts -= used;
    }
    exponents += (ivec)((uvec)product >> 52) - 1023 * (counts + 1);
    product = (vec)(((uvec)product & mantissa) | one);
    ptrdiff_t count = 0, exponent = 0;
    double rest = 1;
    for (int lane = 0; lane < FR_LANES; lane++)
        count += counts[lane], exponent += exponents[lane], rest *= product[lane];
    *log_weights += 2 * (log(rest) + exponent * log(2));
    return count;
}

static ptrdiff_t drop_incomplete(double *block, ptrdiff_t ld, ptrdiff_t n_rows, ptrdiff_t width)
{
    ivec counts = {0};
    for (ptrdiff_t r = 0; r < n_rows; r += FR_LANES) {
        ivec incomplete = {0};
        for (ptrdiff_t j = 0; j < width; j++) {
            vec cell = load(block + j * ld + r);
            incomplete |= cell != cell;
        }
        store(block + r, keep_where(~incomplete, load(block + r)));
        counts -= incomplete;
    }
    ptrdiff_t count = 0;
    for (int lane = 0; lane < FR_LANES; lane++) count += counts[lane];
    return count;
}
