/* The innermost loops of cross-validation. Lengths are multiples of FR_ROW_STEP. */
#ifndef FR_SELECTION_H
#define FR_SELECTION_H

#include <stddef.h>

#include "variants.h"

typedef struct {
    /* values /= divisors, then losses += values². */
    void (*add_quotient_squares)(double *values, const double *divisors, ptrdiff_t n,
                                 double *losses);

    /* Adds each column's sums of loss, loss * weight and loss² to three totals, and clears it. */
    void (*drain_losses)(double *losses, const double *weights, ptrdiff_t n_rows,
                         ptrdiff_t n_columns, double *totals);
} fr_selection_loops;

FR_DECLARE_LOOPS(fr_selection_loops)

#endif
