/* Cholesky factors and their inverses, for sizes at which LAPACK's overheads outweigh its work.
 *
 * A triangle is the upper half of a row-major square, padded with zeros to `ld` rows and columns.
 * `ld` is a multiple of 8.
 */
#ifndef FR_TRIANGLES_H
#define FR_TRIANGLES_H

#include "kernels.h"

#define FR_STRIP 24

typedef struct {
    /* Replaces n rows by the U of U'U; tells whether they were positive definite. */
    int (*factor)(double *triangle, ptrdiff_t ld, ptrdiff_t n);

    /* Writes FR_STRIP columns of the inverse of U, from `first` on, as far down as the diagonal. */
    void (*invert_strip)(const double *triangle, ptrdiff_t ld, ptrdiff_t first, double *strip);

    /* out = vector @ matrix, for a contiguous matrix of any shape. */
    void (*combine_rows)(const double *vector, const double *matrix, ptrdiff_t n_rows,
                         ptrdiff_t width, double *out);
} fr_triangle_loops;

FR_DECLARE_LOOPS(fr_triangle_loops)

#endif
