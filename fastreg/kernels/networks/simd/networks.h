/* The elementwise loops of a hidden layer. Columns are those of a block (kernels.h). */
#ifndef FR_NETWORKS_H
#define FR_NETWORKS_H

#include <stddef.h>

#include "variants.h"

typedef enum { FR_TANH, FR_SIGMOID, FR_SOFTPLUS, FR_RELU } fr_activation;

typedef struct {
    /* Each of the `width` columns of `units` holds root * z, and becomes root * g(z). The same
     * column of `slopes` gets g'(z). */
    void (*activate)(fr_activation g, const double *roots, ptrdiff_t ld, ptrdiff_t n_rows,
                     ptrdiff_t width, double *units, double *slopes);

    /* slopes[:, k] *= sum over t of residuals[:, t] * coef[t * ld_coef + k] */
    void (*propagate)(const double *residuals, ptrdiff_t n_targets, const double *coef,
                      ptrdiff_t ld_coef, ptrdiff_t ld, ptrdiff_t n_rows, ptrdiff_t width,
                      double *slopes);
} fr_network_loops;

FR_DECLARE_LOOPS(fr_network_loops)

#endif
