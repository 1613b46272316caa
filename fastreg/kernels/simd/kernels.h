/* The innermost loops. loops.c fills one table of them per instruction set.
 *
 * A block is column-major float64: column j starts at block + j * ld. Its row count is a multiple
 * of FR_ROW_STEP, and FR_COLUMN_SLACK readable columns follow the last, so no loop has a remainder.
 */
#ifndef FR_KERNELS_H
#define FR_KERNELS_H

#include <stddef.h>
#include <stdint.h>

#include "variants.h"

#define FR_ROW_STEP 16
#define FR_COLUMN_SLACK 8

typedef enum {
    FR_FLOAT64, FR_FLOAT32,
    FR_INT8, FR_INT16, FR_INT32, FR_INT64,
    FR_UINT8, FR_UINT16, FR_UINT32, FR_UINT64
} fr_dtype;

/* A matrix as the user stores it. Strides are in bytes. */
typedef struct {
    const char *data;
    ptrdiff_t row_stride, column_stride, width;
    fr_dtype dtype;
    /* If not zero, packing prefetches this many bytes on: from each group of whole rows, or from
     * the start of a gathered column. */
    ptrdiff_t read_ahead;
} fr_matrix;

typedef struct {
    const char *start;
    ptrdiff_t bytes;
} fr_span;

/* Memory that the next block will read, to be fetched while this one is computed. */
typedef struct {
    fr_span *spans;
    ptrdiff_t n_spans, bytes;
} fr_upcoming;

typedef struct {
    /* block[r, j] = matrix[rows ? rows[r] : first + r, j] - shift[j], for any number of rows. */
    void (*pack)(const fr_matrix *matrix, ptrdiff_t first, const int64_t *rows, ptrdiff_t n_rows,
                 const double *shift, double *block, ptrdiff_t ld);

    /* Turns column 0 from weights into their roots and multiplies the other columns by them.
     * Rows of weight zero are cleared, whatever they held. */
    void (*weigh)(double *block, ptrdiff_t ld, ptrdiff_t n_rows, ptrdiff_t width);

    /* Counts the positive roots of weights, and adds the logarithms of those weights. */
    ptrdiff_t (*tally)(const double *roots, ptrdiff_t n_rows, double *log_weights);

    /* Zeroes column 0 in the rows where some column holds a NaN, and counts those rows. */
    ptrdiff_t (*drop_incomplete)(double *block, ptrdiff_t ld, ptrdiff_t n_rows, ptrdiff_t width);

    /* squares[j] += column j . column j */
    void (*squares)(const double *block, ptrdiff_t ld, ptrdiff_t n_rows, ptrdiff_t width,
                    double *squares);

    /* sums[j * ld_sums + i] += column i . column j, for i <= j < width and i < lead.
     * Tiles overhang, so neighbouring entries are overwritten with values of no meaning. */
    void (*gram)(const double *block, ptrdiff_t ld, ptrdiff_t n_rows, ptrdiff_t width,
                 ptrdiff_t lead, double *sums, ptrdiff_t ld_sums, fr_upcoming *upcoming);

    /* The same in double-double, and column j . column j for j >= lead into squares.
     * bounds is scratch for width + FR_COLUMN_SLACK values. */
    void (*gram_extended)(const double *block, ptrdiff_t ld, ptrdiff_t n_rows, ptrdiff_t width,
                          ptrdiff_t lead, double *high, double *low, ptrdiff_t ld_sums,
                          double *squares_high, double *squares_low, double *bounds,
                          fr_upcoming *upcoming);

    /* out[:, t] = sum over j of block[:, j] * coef[t * ld_coef + j], for t < n_out. */
    void (*combine)(const double *block, ptrdiff_t ld, ptrdiff_t n_rows, ptrdiff_t width,
                    const double *coef, ptrdiff_t ld_coef, ptrdiff_t n_out,
                    double *out, ptrdiff_t ld_out);

    /* out[j * ld_out + t] += block[:, j] . other[:, t]. Overhangs like gram. */
    void (*cross)(const double *block, ptrdiff_t ld, ptrdiff_t n_rows, ptrdiff_t width,
                  const double *other, ptrdiff_t n_other, double *out, ptrdiff_t ld_out);

    /* out[r] = constant + row first + r of a matrix . coef; tells whether all are finite. The rows
     * must be contiguous, of at least 8 floats or doubles. */
    int (*row_dots)(const fr_matrix *matrix, ptrdiff_t first, ptrdiff_t n_rows, const double *coef,
                    double constant, double *out);

    double (*dot)(const double *a, const double *b, ptrdiff_t n);

    /* Copies n values and tells whether all are finite. */
    int (*copy_finite)(const double *from, ptrdiff_t n, double *to);

    /* y += a * x in double-double. x_low may be NULL. */
    void (*axpy_extended)(ptrdiff_t n, double a_high, double a_low,
                          const double *x_high, const double *x_low,
                          double *y_high, double *y_low);
} fr_kernels;

FR_DECLARE_LOOPS(fr_kernels)

#endif
