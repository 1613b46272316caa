/* Compiled once per instruction set. */
#include <math.h>

#include "../losses/simd/predict.h"
#include "glm.h"
#include "in_place.h"
#include "vector.h"

enum { COLUMNS_AT_ONCE = 4 };

static void predict(const double *block, ptrdiff_t ld, ptrdiff_t n_rows, ptrdiff_t width,
                    const double *coef, double *out, fr_upcoming *upcoming, ptrdiff_t bytes)
{
    predict_block(block, ld, n_rows, width, coef, NULL, out, upcoming, bytes);
}

INLINE void project_columns(double *columns, ptrdiff_t ld, ptrdiff_t n_rows, const double *vector,
                            const double *roots, double *partials, int count)
{
    vec sum[COLUMNS_AT_ONCE] = {{0}};
    for (ptrdiff_t r = 0; r < n_rows; r += FR_LANES) {
        vec value = load(vector + r), root = roots ? load(roots + r) : value;
        UNROLLED for (int k = 0; k < count; k++) {
            vec cell = load(columns + k * ld + r);
            sum[k] = multiply_add(cell, value, sum[k]);
            if (roots) store(columns + k * ld + r, cell * root);
        }
    }
    UNROLLED for (int k = 0; k < count; k++)
        store(partials + k * FR_PARTIALS, load(partials + k * FR_PARTIALS) + sum[k]);
}

INLINE void project_block(double *block, ptrdiff_t ld, ptrdiff_t n_rows, ptrdiff_t width,
                          const double *vector, const double *roots, double *partials,
                          fr_upcoming *upcoming, ptrdiff_t bytes)
{
    ptrdiff_t share = bytes / (width / COLUMNS_AT_ONCE + 1), j = 0;
    for (; j + COLUMNS_AT_ONCE <= width; j += COLUMNS_AT_ONCE) {
        fetch(upcoming, share);
        project_columns(block + j * ld, ld, n_rows, vector, roots, partials + j * FR_PARTIALS,
                        COLUMNS_AT_ONCE);
    }
    fetch(upcoming, share);
    for (; j < width; j++)
        project_columns(block + j * ld, ld, n_rows, vector, roots, partials + j * FR_PARTIALS, 1);
}

static void project(double *block, ptrdiff_t ld, ptrdiff_t n_rows, ptrdiff_t width,
                    const double *vector, double *weights, double *partials, fr_upcoming *upcoming,
                    ptrdiff_t bytes)
{
    if (weights) {
        for (ptrdiff_t r = 0; r < n_rows; r++) weights[r] = sqrt(weights[r]);
        project_block(block, ld, n_rows, width, vector, weights, partials, upcoming, bytes);
    } else {
        project_block(block, ld, n_rows, width, vector, NULL, partials, upcoming, bytes);
    }
}

static double scaled_squares(const double *values, const double *divisors, ptrdiff_t n_rows)
{
    vec sum = {0};
    for (ptrdiff_t r = 0; r < n_rows; r += FR_LANES) {
        vec value = load(values + r), divisor = load(divisors + r);
        sum += keep_where(divisor > 0, value / divisor * value);
    }
    return lane_sum(sum);
}

FR_DEFINE_LOOPS(fr_glm_loops) = {
    .predict = predict,
    .project = project,
    .predict_rows = predict_rows,
    .project_rows = project_rows,
    .scaled_squares = scaled_squares,
};
