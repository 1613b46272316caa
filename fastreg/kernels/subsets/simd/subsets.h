/* The innermost loops of subset search. Every run is padded to a multiple of FR_RUN_STEP. */
#ifndef FR_SUBSETS_H
#define FR_SUBSETS_H

#include "kernels.h"

#define FR_RUN_STEP 8

/* A symmetric matrix and a vector, from which pivots are eliminated one at a time. Level t holds
 * three runs: the diagonal and the vector after t pivots, and the next row of the Cholesky factor. */
typedef struct {
    double *matrix, *levels;
    ptrdiff_t ld;
} fr_side;

/* The columns of a node. `adding` is a level of X'X and X'y, `dropping` one of their inverse and
 * the coefficients. `is_free` is all ones or zero. X'X - diag(spare) is positive definite. */
typedef struct {
    const double *adding, *dropping;
    double *spare, *spare_inverse;
    int64_t *is_free;
    double *gains, *losses, *worths;
    ptrdiff_t ld;
} fr_columns;

typedef struct {
    double most_gain, least_loss;
    ptrdiff_t strongest;
} fr_extremes;

typedef struct {
    /* The sweep operator on pivot k of n rows of ld double-doubles. `sign` is -1 to undo a sweep.
     * `work` holds 2 ld values. */
    void (*sweep)(double *high, double *low, ptrdiff_t ld, ptrdiff_t n, ptrdiff_t k, double sign,
                  double *work);

    /* out = (noise + the sum of noise[i] * |rows[i]| over the active i < n)^2, over ld values. */
    void (*doubts)(const double *rows, ptrdiff_t ld, ptrdiff_t n, const uint8_t *active,
                   const double *noise, double *out);

    /* out = start - sum over t < count of factors[t] * rows[t * ld], over n values. */
    void (*subtract_rows)(const double *start, const double *rows, ptrdiff_t ld,
                          const double *factors, ptrdiff_t count, ptrdiff_t n, double *out);

    /* matrix += factor * vector vector', for m rows of ld values. */
    void (*add_outer)(double *matrix, ptrdiff_t ld, ptrdiff_t m, const double *vector, double factor);

    /* Rotates a weighted row into rows first:m of a unit triangle with these squared pivots, whose
     * column m is the target. Returns the rise in the residual sum. A zero pivot marks an alias
     * and an unset row, and stays zero if the row brings it no more than `tolerance`. */
    double (*rotate_in)(double *triangle, double *pivots, ptrdiff_t ld, ptrdiff_t first,
                        ptrdiff_t m, double *row, double weight, double tolerance);

    /* The columns' squares, and their products with the target, over rows first:m of the same. */
    void (*column_sums)(const double *triangle, const double *pivots, ptrdiff_t ld, ptrdiff_t first,
                        ptrdiff_t m, double *squares, double *products);

    /* Fills level depth + 1 by eliminating column j. Returns vector[j]^2 / diagonal[j]. */
    double (*eliminate)(const fr_side *side, ptrdiff_t depth, ptrdiff_t j);

    /* Fills what each free column gains if added alone, and loses if dropped alone. */
    void (*single_moves)(const fr_columns *columns, fr_extremes *extremes);

    /* Fills the worths at this mix, and returns the sum of spare * coefficient^2. */
    double (*appraise)(const fr_columns *columns, double mix);

    /* The mix that gives the highest bound if the columns worth `least` or more are chosen. */
    double (*best_mix)(const fr_columns *columns, double least, double coupled);

    /* Sorts the values above `cut`, largest first, and counts them. Rounds up by 1e-12 at most.
     * `scratch` holds n + FR_RUN_STEP values. */
    ptrdiff_t (*sort_above)(const double *values, ptrdiff_t n, double cut, double *scratch,
                            double *sorted);
} fr_subset_loops;

FR_DECLARE_LOOPS(fr_subset_loops)

#endif
