/* Loops over the parameters of an optimiser. Runs may have any length. */
#ifndef FR_OPTIMIZE_H
#define FR_OPTIMIZE_H

#include <stddef.h>

#include "variants.h"

/* Products among a step s, the change y of the gradient, and the point x that it reached. */
typedef struct {
    double ss, sy, yy, xx;
} fr_step;

typedef struct {
    /* out = x + length * scales * direction; tells whether out differs from x. */
    int (*move)(ptrdiff_t n, const double *x, const double *scales, const double *direction,
                double length, double *out);

    /* gradient *= scales; returns its product with the direction. */
    double (*scale)(ptrdiff_t n, const double *scales, const double *direction, double *gradient);

    /* s = (next_x - x) / scales and y = next_gradient - gradient. */
    fr_step (*difference)(ptrdiff_t n, const double *scales, const double *x, const double *next_x,
                          const double *gradient, const double *next_gradient, double *s,
                          double *y);

    /* For an even count of rows: out[2 k] = row k . a and out[2 k + 1] = row k . b. */
    void (*dots)(ptrdiff_t n, const double *rows, ptrdiff_t ld, ptrdiff_t count, const double *a,
                 const double *b, double *out);

    /* out = factor * a + sum of coef[k] * row k; returns out . a. */
    double (*mix)(ptrdiff_t n, const double *rows, ptrdiff_t ld, ptrdiff_t count,
                  const double *coef, double factor, const double *a, double *out);
} fr_optimize_loops;

FR_DECLARE_LOOPS(fr_optimize_loops)

#endif
