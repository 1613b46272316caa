/* Compiled once per instruction set. */
#include "../losses/simd/formulas.h"
#include "../losses/simd/predict.h"
#include "sgd.h"
#include "walk.h"

/* This and `spread` each request half of the next block. */
static void predict(const double *block, ptrdiff_t ld, ptrdiff_t n_rows, ptrdiff_t width,
                    const double *coef, double *errors, fr_upcoming *upcoming)
{
    predict_block(block, ld, n_rows, width, coef, block + width * ld, errors, upcoming,
                  upcoming->bytes / 2 + 1);
}

static void spread(const double *block, ptrdiff_t ld, ptrdiff_t n_rows, ptrdiff_t width,
                   const double *slopes, double *gradient, fr_upcoming *upcoming)
{
    ptrdiff_t share = upcoming->bytes / (2 * ((width + 1) / 2)) + 1;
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
