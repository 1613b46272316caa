/* The innermost loops of least squares. kernels.h describes a block. */
#ifndef FR_LINEAR_H
#define FR_LINEAR_H

#include "kernels.h"

/* The user's floats or doubles, as contiguous runs of at least 8 values: cell (r, j) is value j of
 * run r, less across[r] and along[j]. A NaN in either of those leaves its cells out of a sum. */
typedef struct {
    const char *data;
    ptrdiff_t stride, item_size, n_runs, length;
    const double *across, *along;
    int squared; /* whether the second of two vectors takes the squares of the cells */
    const double *vectors;
    double *out;
    ptrdiff_t n_vectors, ld_vectors, ld_out;
} fr_runs;

typedef struct {
    /* out[t, j] += the sum over r of vectors[t, r] * cell (r, j). Runs may be of any length. */
    void (*combine_runs)(const fr_runs *runs);

    /* out[t, r] += the sum over j of vectors[t, j] * cell (r, j) */
    void (*dot_runs)(const fr_runs *runs);

    /* out[r] = the sum over j of a[r, j] * b[r, j], for two blocks. */
    void (*row_products)(const double *a, const double *b, ptrdiff_t ld, ptrdiff_t n_rows,
                         ptrdiff_t width, double *out);

    /* to[r, j] = (from[r, j] - offsets[r]) * factors[r], for two blocks. offsets may be NULL. */
    void (*scale_rows)(const double *from, ptrdiff_t ld, ptrdiff_t n_rows, ptrdiff_t width,
                       const double *offsets, const double *factors, double *to);

    /* Whether each value is zero or of a size that no pass would refuse. Reads whole vectors. */
    int (*is_moderate)(const double *values, ptrdiff_t n);
} fr_linear_loops;

FR_DECLARE_LOOPS(fr_linear_loops)

#endif
