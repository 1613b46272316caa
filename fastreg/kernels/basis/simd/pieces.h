/* Polynomials joined at breaks, of which a few adjacent ones are non-zero at any point. */
#ifndef FR_PIECES_H
#define FR_PIECES_H

#include <stddef.h>
#include <stdint.h>

/* A point with i breaks at or below it lies in piece i. There, function first[i] + j is the sum
 * over powers p of coefs[i][p][j] * ((x - origins[i]) * scales[i])^p. */
typedef struct {
    ptrdiff_t n_breaks, order, n_local;
    const double *breaks, *origins, *scales, *coefs;
    const int64_t *first;
} fr_pieces;

#endif
