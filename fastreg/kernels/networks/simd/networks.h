/* The elementwise loops of a hidden layer. Columns are those of a block (kernels.h). */
#ifndef FR_NETWORKS_H
#define FR_NETWORKS_H

#include <stddef.h>

#include "variants.h"

typedef enum { FR_TANH, FR_SIGMOID, FR_SOFTPLUS, FR_RELU } fr_activation;

/* A stored value of a sparse row, as the packer lists it. */
typedef struct {
    ptrdiff_t column;
    double value;
} fr_entry;

typedef struct {
    /* Each of the `width` columns of `units` holds root * z, and becomes root * g(z). The same
     * column of `slopes` gets g'(z). */
    void (*activate)(fr_activation g, const double *roots, ptrdiff_t ld, ptrdiff_t n_rows,
                     ptrdiff_t width, double *units, double *slopes);

    /* slopes[:, k] *= sum over t of residuals[:, t] * coef[t * ld_coef + k] */
    void (*propagate)(const double *residuals, ptrdiff_t n_targets, const double *coef,
                      ptrdiff_t ld_coef, ptrdiff_t ld, ptrdiff_t n_rows, ptrdiff_t width,
                      double *slopes);

    /* row[k * ld] += sum over the entries of value * weights[column * width + k], for k < width,
     * which is a multiple of FR_COLUMN_SLACK. */
    void (*gather)(const fr_entry *entries, ptrdiff_t count, const double *weights, ptrdiff_t width,
                   double *row, ptrdiff_t ld);

    /* The transpose: sums[column * width + k] += value * row[k * ld] */
    void (*scatter)(const fr_entry *entries, ptrdiff_t count, double *sums, ptrdiff_t width,
                    const double *row, ptrdiff_t ld);
} fr_network_loops;

FR_DECLARE_LOOPS(fr_network_loops)

#endif
