/* The innermost loops of SGD. Blocks are as in kernels.h, with each row times the root of its
 * weight: column 0 holds those roots, and column `width` the targets. Errors and slopes (the
 * derivatives of the loss) are likewise multiplied by the roots.
 */
#ifndef FR_SGD_H
#define FR_SGD_H

#include "../losses/simd/losses.h"
#include "kernels.h"

/* Weighted sums over rows. */
typedef struct {
    double weight, loss, squared_slopes;
    double clipped_errors; /* of min(|error|, clip) */
    double small_errors;   /* of |error| < median */
} fr_scores;

/* A row's sparse values, not weighted, in distinct columns. One of weight zero is empty. */
typedef struct {
    const double *values;
    const int32_t *columns;
    ptrdiff_t length;
} fr_row;

/* All that a step needs of one sparse column, in half a cache line. */
typedef struct {
    double position; /* the coefficient, before the L1 penalty shrinks it */
    double squares;  /* the sum of its values' squares */
    double peak;     /* the largest square times the length of its row */
    double lag;      /* the sum of its moves, each times the averaging weight gathered before it */
} fr_record;

typedef struct {
    fr_loss loss;
    double gain;
    double l1, l2;   /* times the gain and the total weight */
    double sweep;    /* the Newton steps that a column takes in a pass over all the rows */
    double scale;    /* multiplies every step; zero only predicts */
    double averaged; /* the averaging weight gathered so far */
    ptrdiff_t together;
    int is_new;      /* whether these rows have yet to count in `squares` and `peak` */
    int rescales;    /* whether a value that outweighs its column so far shrinks the coefficient */
} fr_sparse_step;

typedef struct {
    /* errors = block[:, :width] @ coef - targets */
    void (*predict)(const double *block, ptrdiff_t ld, ptrdiff_t n_rows, ptrdiff_t width,
                    const double *coef, double *errors, fr_upcoming *upcoming);

    /* Adds each row's entries times their coefficients to `errors`, and steps on those columns
     * after every `together` rows. */
    void (*walk)(const fr_sparse_step *step, fr_record *records, const fr_row *rows,
                 ptrdiff_t n_rows, const double *roots, double *errors);

    /* The averaged coefficients of n columns. */
    void (*coefficients)(const fr_sparse_step *step, fr_record *records, ptrdiff_t n, double *out);

    /* Turns errors into slopes, and adds to the scores. */
    void (*score)(fr_loss loss, ptrdiff_t n_rows, const double *roots, double *errors, double clip,
                  double median, fr_scores *scores);

    /* gradient += slopes @ block[:, :width]. Overhangs by one value. */
    void (*spread)(const double *block, ptrdiff_t ld, ptrdiff_t n_rows, ptrdiff_t width,
                   const double *slopes, double *gradient, fr_upcoming *upcoming);

    /* y += a * x */
    void (*add_multiple)(ptrdiff_t n, double a, const double *x, double *y);
} fr_sgd_loops;

FR_DECLARE_LOOPS(fr_sgd_loops)

#endif
