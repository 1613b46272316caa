/* The loops of a pass that gives a loss and its gradient. Blocks are as in kernels.h. */
#ifndef FR_GLM_H
#define FR_GLM_H

#include "kernels.h"

/* The partial sums that `project` keeps for each column. */
#define FR_PARTIALS 8

/* Rows where the user keeps them. Each is a run of at least 8 floats or doubles. */
typedef struct {
    const char **starts;
    ptrdiff_t width;
    fr_dtype dtype;
} fr_rows;

typedef struct {
    /* out = block . coef, while fetching `bytes` of the upcoming memory. */
    void (*predict)(const double *block, ptrdiff_t ld, ptrdiff_t n_rows, ptrdiff_t width,
                    const double *coef, double *out, fr_upcoming *upcoming, ptrdiff_t bytes);

    /* Adds column j . vector to partials[FR_PARTIALS * j ...], while fetching likewise. Unless
     * `weights` is NULL, it then turns them into their roots and multiplies the rows by those. */
    void (*project)(double *block, ptrdiff_t ld, ptrdiff_t n_rows, ptrdiff_t width,
                    const double *vector, double *weights, double *partials, fr_upcoming *upcoming,
                    ptrdiff_t bytes);

    /* The same two for `[1, rows] - shift`. The second adds to one sum for each column. */
    void (*predict_rows)(const fr_rows *rows, ptrdiff_t n_rows, const double *shift,
                         const double *coef, double *out, fr_upcoming *upcoming, ptrdiff_t bytes);
    void (*project_rows)(const fr_rows *rows, ptrdiff_t n_rows, const double *shift,
                         const double *vector, double *out, fr_upcoming *upcoming, ptrdiff_t bytes);

    /* The sum of values² / divisors, over the positive divisors. */
    double (*scaled_squares)(const double *values, const double *divisors, ptrdiff_t n_rows);
} fr_glm_loops;

FR_DECLARE_LOOPS(fr_glm_loops)

#endif
