/* The innermost loops of cubic splines, of which four are non-zero in any row.
 *
 * A band is those four values of each row, and the number of the first. A table has a row for each
 * first function, `stride` quads long; a quad holds the four products with one column.
 */
#ifndef FR_SPLINES_H
#define FR_SPLINES_H

#include "../basis/simd/pieces.h"
#include "variants.h"

typedef struct {
    int64_t *first;
    double *values;
} fr_band;

typedef struct {
    /* The band at x, times roots unless that is NULL. n_rows is padded. */
    void (*evaluate)(const fr_pieces *pieces, const double *x, const double *roots,
                     ptrdiff_t n_rows, fr_band band);

    /* Adds the products of a band with another band's functions. */
    void (*cross_bands)(fr_band band, fr_band other, ptrdiff_t n_rows, double *table,
                        ptrdiff_t stride);

    /* Adds the products of a band with the columns of a block. */
    void (*cross_block)(fr_band band, const double *block, ptrdiff_t ld, ptrdiff_t width,
                        ptrdiff_t n_rows, double *table, ptrdiff_t stride);
} fr_splines_loops;

FR_DECLARE_LOOPS(fr_splines_loops)

#endif
