/* The innermost loops of the bases. Blocks are as in kernels.h; input column 0 holds ones. */
#ifndef FR_BASIS_H
#define FR_BASIS_H

#include "kernels.h"
#include "pieces.h"
#include "variants.h"

enum { FR_LEFT_STEP = 4 };

/* One term of a polynomial, from earlier ones; term -1 is the constant. With a column, it is
 * (x - centre) * scale * left - carry * right. With column 0, it is left * right. */
typedef struct {
    int64_t column, left, right;
    double centre, scale, carry;
} fr_step;

typedef struct {
    /* out[:, t] = term t - shift[t]. Only the first n_parents terms are parts of others. */
    void (*powers)(const fr_step *steps, ptrdiff_t n_terms, ptrdiff_t n_parents,
                   const double *inputs, ptrdiff_t n_rows, const double *shift, double *out,
                   ptrdiff_t ld);

    /* out[:, j] += function j at x */
    void (*add_pieces)(const fr_pieces *pieces, const double *x, ptrdiff_t n_rows, double *out,
                       ptrdiff_t ld);

    /* out[:, t] = exp(-|(x - centres[t]) * scales[t]|²) - shift[t], over n_inputs columns of x. */
    void (*bumps)(const double *centres, const double *scales, ptrdiff_t n_terms,
                  ptrdiff_t n_inputs, const double *x, ptrdiff_t n_rows, const double *shift,
                  double *out, ptrdiff_t ld);

    /* The centre that is nearest to each of FR_ROW_STEP rows of x; of near ties, the first. */
    void (*nearest)(const double *centres, ptrdiff_t n_centres, ptrdiff_t n_inputs, const double *x,
                    ptrdiff_t ld, int64_t *found);

    /* Adds the product of the block's columns left[l] and right[r] to the vector sums[r][l].
     * n_left is a multiple of FR_LEFT_STEP. Each tile fetches `share` upcoming bytes. */
    void (*add_products)(const double *block, ptrdiff_t ld, ptrdiff_t n_rows, const int64_t *left,
                         ptrdiff_t n_left, const int64_t *right, ptrdiff_t n_right, double *sums,
                         fr_upcoming *upcoming, ptrdiff_t share);

    /* Widens range[0] to range[1] over the rows whose root is not zero; tells whether all of
     * those are finite. */
    int (*widen)(const double *x, const double *roots, ptrdiff_t n_rows, double *range);

    /* Adds each row from low to high to the (weight, least, greatest, unused) of its cell. */
    void (*count)(const double *x, const double *roots, ptrdiff_t n_rows, double low, double high,
                  ptrdiff_t n_cells, double *cells);
} fr_basis_loops;

FR_DECLARE_LOOPS(fr_basis_loops)

#endif
