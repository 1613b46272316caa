/* Losses of a linear prediction. Each is zero at a perfect prediction and positive elsewhere. */
#ifndef FR_LOSSES_H
#define FR_LOSSES_H

#include <stddef.h>

#include "variants.h"

typedef enum {
    FR_SQUARED, FR_ABSOLUTE, FR_QUANTILE, FR_HUBER, FR_LOGISTIC, FR_POISSON, FR_GAMMA
} fr_loss_kind;

typedef struct {
    fr_loss_kind kind;
    double parameter; /* the quantile, or Huber's threshold */
} fr_loss;

typedef enum { FR_EXP, FR_EXPM1, FR_LOG, FR_LOG1P, FR_TANH } fr_function;

typedef struct {
    /* See `evaluate` in pointwise.pxd. */
    double (*evaluate)(fr_loss loss, ptrdiff_t n, const double *predictions, const double *targets,
                       const double *weights, double *values, double *derivatives,
                       double *curvatures);

    void (*map)(fr_function function, ptrdiff_t n, const double *from, double *to);
} fr_losses_loops;

FR_DECLARE_LOOPS(fr_losses_loops)

#endif
