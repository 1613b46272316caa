/* Loops over a range of an optimiser's parameters. Each adds its sums to `totals`. */
#ifndef FR_OPTIMIZE_H
#define FR_OPTIMIZE_H

#include <stddef.h>

#include "variants.h"

/* Rows of floats, if `single`, or else of doubles; `stride` is in bytes. */
typedef struct {
    char *data;
    ptrdiff_t stride, count;
    int single;
} fr_rows;

typedef struct {
    const double *scales; /* from the start of the range; the other vectors are whole */
    const double *x, *gradient, *unscaled, *coef;
    double *next_x, *copy, *next_gradient, *direction;
    fr_rows rows;
    const ptrdiff_t *order; /* the rows that `dots` and `mix` read */
    ptrdiff_t row, earlier;
    double factor;
} fr_operands;

/* A row's target is factor * values[row]. If `replaced`, its residual is stored there. */
typedef struct {
    double *values, factor;
    int replaced;
} fr_targets;

typedef void (*fr_sweep)(const fr_operands *, ptrdiff_t start, ptrdiff_t stop, double *totals);

typedef struct {
    /* next_x = x + factor * scales * direction, also in `copy` if given; sums |next_x - x|. */
    fr_sweep move;

    /* next_gradient = unscaled * scales; sums its product with the direction. */
    fr_sweep scale;

    /* With s = (next_x - x) / scales and y = next_gradient - gradient: stores factor * s and
     * factor * y from `row` on, and sums s's, s'y, y'y and the squares of next_x / scales; then,
     * with s0 and y0 in the rows from `earlier` on, s'y0 and y's0. */
    fr_sweep difference;

    /* Of those stored rows: s -= coef[0] * s0 and y -= coef[1] * y0; sums s'y. */
    fr_sweep conjugate;

    /* For each of an even count of rows, its products with the gradient and with `row`. */
    fr_sweep dots;

    /* direction = factor * gradient + coef . rows; sums its product with the gradient. */
    fr_sweep mix;

    /* out = roots * factor * (above - below), or zero where the root is; returns the sum of its
     * squares. `below` and `roots` may be NULL. */
    double (*gaps)(const double *above, const double *below, const double *roots, double factor,
                   ptrdiff_t n, double *out);

    /* Over the rows of non-zero root, with a = root * (row - origins) and r = a . coef - target:
     * sums r * a, and then r * r. */
    void (*normal_product)(fr_rows rows, ptrdiff_t width, const double *origins, const double *roots,
                           fr_targets targets, const double *coef, double *totals);
} fr_optimize_loops;

FR_DECLARE_LOOPS(fr_optimize_loops)

#endif
