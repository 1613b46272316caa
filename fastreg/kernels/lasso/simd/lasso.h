/* The lasso's innermost loops. loops.c fills one table of them per instruction set. */
#ifndef FR_LASSO_H
#define FR_LASSO_H

#include "kernels.h"

#define FR_SCREEN_COLUMNS 4
#define FR_SCREEN_SLACK 32
#define FR_SPARSE_VECTORS 8

/* Rows to read, and vectors over them. n_padded is a multiple of FR_ROW_STEP; the padding repeats a
 * row with root zero. Results may overhang by FR_SCREEN_SLACK columns. */
typedef struct {
    const float *vectors;
    const int64_t *rows;
    const double *roots;
    ptrdiff_t n_vectors, n_padded, ld_out;
} fr_screen;

/* A CSC matrix. */
typedef struct {
    const double *values;
    const int32_t *rows;
    const int64_t *starts;
} fr_sparse;

/* Elastic nets that differ only in their penalties, side by side: a row of `partial` or of `coef`
 * has an entry for each. Their residuals are partial + lift * the roots of the weights. */
typedef struct {
    const double *terms, *norms; /* four for each column, as in penalty_terms.pxd; and one */
    double *partial, *coef;
    double overshoot;            /* multiplies each step; below 2 */
    double l1[FR_SPARSE_VECTORS], l2[FR_SPARSE_VECTORS], lift[FR_SPARSE_VECTORS];
    double moved[FR_SPARSE_VECTORS]; /* the sum of the last sweep's squared moves */
} fr_nets;

typedef struct {
    /* out[r][l] = left[l] . right[r], over n values. */
    void (*dots)(const double *const *left, ptrdiff_t n_left, const double *const *right,
                 ptrdiff_t n_right, ptrdiff_t n, double *const *out);

    /* total -= sum over g of factors[g] * runs[g], over n values. */
    void (*subtract_multiples)(const double *const *runs, const double *factors, ptrdiff_t count,
                               ptrdiff_t n, double *total);

    /* total -= matrix @ vector, from the lower triangle of a symmetric matrix of n rows. */
    void (*subtract_symmetric)(const double *matrix, ptrdiff_t ld, ptrdiff_t n,
                               const double *vector, double *total);

    /* Adds the weighted sum of (column j - shift[j]) to sums[j], and of its square to squares[j],
     * for aligned float64 or float32 with contiguous rows. */
    void (*measure_rows)(const fr_matrix *matrix, const fr_screen *job, const double *shift,
                         double *sums, double *squares);

    /* out[t * ld_out + j] += vector t . (roots * (column j - shift[j]) * scale[j]), likewise. */
    void (*screen_rows)(const fr_matrix *matrix, const fr_screen *job, const double *shift,
                        const double *scale, float *out);

    /* Sets the same for FR_SCREEN_COLUMNS shifted columns of n_padded values; scratch is as long.
     * Meanwhile fetches one span for each of the next columns. */
    void (*screen_columns)(const double *columns, const fr_screen *job, const double *scale,
                           float *scratch, float *out, const fr_span *next);

    /* out[i] = column chosen[i] . vector */
    void (*sparse_dots)(const fr_sparse *matrix, const int64_t *chosen, ptrdiff_t count,
                        const double *vector, double *out);

    /* total -= sum over i of factors[i] * column chosen[i] */
    void (*subtract_sparse)(const fr_sparse *matrix, const int64_t *chosen, const double *factors,
                            ptrdiff_t count, double *total);

    /* out[t * ld_out + j] = scale[j] * column j . vector t, for the first count columns. Each row of
     * vectors has FR_SPARSE_VECTORS entries. */
    void (*screen_sparse)(const fr_sparse *matrix, ptrdiff_t count, const double *scale,
                          const double *vectors, ptrdiff_t n_vectors, float *out, ptrdiff_t ld_out);

    /* One sweep of coordinate descent, over the chosen columns less their offsets. */
    void (*sweep_nets)(const fr_sparse *matrix, const double *offsets, double weight,
                       const int64_t *chosen, ptrdiff_t count, fr_nets *nets);
} fr_lasso_loops;

FR_DECLARE_LOOPS(fr_lasso_loops)

#endif
