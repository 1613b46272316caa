/* Compiled once per instruction set. */
#include "../losses/simd/formulas.h"
#include "sgd.h"
#include "walk.h"

enum { STRIP = FR_ROW_STEP / FR_LANES, COLUMNS_PER_FETCH = 4 };

/* Each of the two passes over a block requests half of the next. */
INLINE ptrdiff_t bytes_per_fetch(const fr_upcoming *upcoming, ptrdiff_t n_fetches)
{
    return upcoming->bytes / (2 * n_fetches) + 1;
}

static void predict(const double *block, ptrdiff_t ld, ptrdiff_t n_rows, ptrdiff_t width,
                    const double *coef, double *errors, fr_upcoming *upcoming)
{
    ptrdiff_t n_fetches = n_rows / FR_ROW_STEP * (width / COLUMNS_PER_FETCH + 1);
    ptrdiff_t share = bytes_per_fetch(upcoming, n_fetches);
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
        UNROLLED for (int v = 0; v < STRIP; v++)
            store(errors + r + v * FR_LANES,
                  sum[0][v] + sum[1][v] - load(rows + width * ld + v * FR_LANES));
    }
}

static void spread(const double *block, ptrdiff_t ld, ptrdiff_t n_rows, ptrdiff_t width,
                   const double *slopes, double *gradient, fr_upcoming *upcoming)
{
    ptrdiff_t share = bytes_per_fetch(upcoming, (width + 1) / 2);
    for (ptrdiff_t j = 0; j < width; j += 2) {
        vec sum[2][2] = {{{0}}};
        fetch(upcoming, share);
        for (ptrdiff_t r = 0; r < n_rows; r += 2 * FR_LANES)
            UNROLLED for (int v = 0; v < 2; v++)
                UNROLLED for (int k = 0; k < 2; k++)
                    sum[k][v] = multiply_add(load(block + (j + k) * ld + r + v * FR_LANES),
                                             load(slopes + r + v * FR_LANES), sum[k][v]);
        *(pair *)(gradient + j) += lane_sums(sum[0][0] + sum[0][1], sum[1][0] + sum[1][1]);
    }
}

static void score(fr_loss loss, ptrdiff_t n_rows, const double *roots, double *errors, double clip,
                  double median, fr_scores *scores)
{
    if (loss.kind > FR_HUBER) __builtin_unreachable();
    vec weights = {0}, values = {0}, squares = {0}, clipped = {0}, small = {0};
    for (ptrdiff_t r = 0; r < n_rows; r += FR_LANES) {
        vec root = load(roots + r), weight = root * root, slope = load(errors + r);
        if (loss.kind == FR_SQUARED) {
            values += squared_loss(slope).value;
        } else {
            vec error = keep_where(root != 0, slope / root);
            loss_terms terms = loss_at(loss, error, splat(0));
            slope = root * terms.derivative;
            store(errors + r, slope);
            values += weight * terms.value;
            clipped += weight * clamp(magnitude(error), 0, clip);
            small += keep_where(magnitude(error) < median, weight);
        }
        weights += weight;
        squares += slope * slope;
    }
    pair first = lane_sums(weights, values), second = lane_sums(clipped, small);
    scores->weight += first[0], scores->loss += first[1];
    scores->clipped_errors += second[0], scores->small_errors += second[1];
    scores->squared_slopes += lane_sum(squares);
}

static void add_multiple(ptrdiff_t n, double a, const double *x, double *y)
{
    _Pragma("omp simd") for (ptrdiff_t i = 0; i < n; i++) y[i] += a * x[i];
}

FR_DEFINE_LOOPS(fr_sgd_loops) = {
    .predict = predict,
    .walk = walk,
    .coefficients = coefficients,
    .score = score,
    .spread = spread,
    .add_multiple = add_multiple,
};
