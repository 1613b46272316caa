/* The innermost loops of local regression. Runs are readable up to FR_ROW_STEP past their ends. */
#ifndef FR_LOCAL_H
#define FR_LOCAL_H

#include "kernels.h"

/* Distances within this share of the radius lie on the window's edge, however they were rounded. */
#define FR_EDGE 1e-9
/* Past this squared distance, in standard deviations, a Gaussian is below 1e-16 of its peak. */
#define FR_GAUSSIAN_END 74.0
#define FR_GAUSSIAN_TERMS 24
#define FR_MOST_POWERS 28
#define FR_BATCH 16
/* Points are listed, bounded and skipped in runs of this many. */
#define FR_RUN 8

/* The kernel (1 - |u|^inner)^outer for |u| <= 1; or the Gaussian, if inner is zero. */
typedef struct {
    int inner, outer;
} fr_shape;

typedef struct {
    double mass, largest; /* of the points within a limit */
    double next;          /* the smallest value beyond it */
} fr_bracket;

/* Some runs of a table of points. Each pointer is to a row of it, and there are `n_dims` rows of
 * coordinates. */
typedef struct {
    const double *masses, *weights, *targets, *coordinates;
    ptrdiff_t ld, n_dims;
    int64_t *starts;
    ptrdiff_t count;
} fr_runs;

/* A kernel in place. Points nearer than `nearest` get zero, and a Gaussian is one there. */
typedef struct {
    fr_shape shape;
    double radius_squared, nearest;
} fr_kernel;

/* The boxes of some runs. The rows of `bounds` are the lows of each dimension, then the highs. */
typedef struct {
    const int64_t *starts;
    const double *masses, *bounds;
    ptrdiff_t ld, n_dims, count;
    double *near, *far;
    int64_t *inner, *shell;
    ptrdiff_t n_inner, n_shell;
    double inner_mass;
} fr_boxes;

/* Passes those of n items whose squares are above `low` and at most `high`. */
typedef struct {
    const double *squares;
    ptrdiff_t n;
    double low, high;
} fr_sieve;

/* Sums of w t^k and of w y t^k, interleaved; and of w |y|. */
typedef struct {
    double powers[2 * FR_MOST_POWERS], magnitude;
} fr_power_sums;

/* Three running sums along sorted points, each up to its end, of t = (x - centre) * scale. */
typedef struct {
    const double *x, *w, *y;
    double centre, scale;
    int n_powers;
    ptrdiff_t ends[3];
    fr_power_sums sums[3];
} fr_sweep;

/* Fits that wait to be solved together. A compact kernel's `sides` are the sums to the left and
 * right of the query; a Gaussian's are damped once and twice. `gaps` are centres less queries, and
 * `weights` what the rounding of the sums is relative to. A fit too inexact gets the value NaN. */
typedef struct {
    double sides[FR_BATCH][2][2 * FR_MOST_POWERS];
    double gaps[FR_BATCH], radii[FR_BATCH], scales[FR_BATCH], weights[FR_BATCH];
    double values[FR_BATCH], leverages[FR_BATCH], variances[FR_BATCH];
} fr_batch;

typedef struct {
    /* Squared distances from the query to the runs' points, and the least of them. Unless it is
     * NULL, `masses` gets theirs. */
    double (*distances)(const fr_runs *runs, const double *query, double *squares, double *masses);

    /* Lists the starts of the boxes wholly within the square `low` as inner, and of the others that
     * come within `high` as the shell. If that is negative, it sets `near` and `far` instead. */
    void (*sort_boxes)(fr_boxes *boxes, const double *query, double low, double high);

    fr_bracket (*bracket)(const double *squares, const double *masses, ptrdiff_t n, double limit);

    /* Copies the columns that pass, perhaps in place, and counts them. Unless it is NULL, `starts`
     * says where each run of the columns lies. */
    ptrdiff_t (*sift)(fr_sieve sieve, const double *from, ptrdiff_t ld, const int64_t *starts,
                      ptrdiff_t n_rows, double *to, ptrdiff_t to_ld);

    /* Lists the starts of the runs that have a square within the limit, and counts them. */
    ptrdiff_t (*runs_within)(const fr_runs *runs, const double *squares, double limit,
                             int64_t *starts);

    /* The weighted products of a polynomial's terms about the query: a lower triangle, then a row
     * with the target. Degree 0 reads `squares`. Returns zero if they are too many. */
    int (*products)(const fr_runs *runs, const double *query, const double *squares,
                    fr_kernel kernel, int degree, double *sums, ptrdiff_t ld);

    /* Replaces squared distances by kernel values, and multiplies the weights by those. */
    void (*weigh)(double *squares, double *weights, ptrdiff_t n, fr_kernel kernel);

    void (*roots)(const double *values, ptrdiff_t n, double *out);

    /* out = factors * (values - centre) */
    void (*times_centred)(const double *factors, const double *values, double centre, ptrdiff_t n,
                          double *out);

    /* Adds the points start:stop to one of the sums, with w times exp(-damping t² / 2). */
    void (*add_powers)(const fr_sweep *sweep, ptrdiff_t start, ptrdiff_t stop, int damping,
                       fr_power_sums *sums);

    /* Takes each sum on to its new end, and writes the two differences. `afresh`, they start from
     * nothing at the first end. */
    void (*advance)(fr_sweep *sweep, const ptrdiff_t *ends, int afresh, double *sides);

    void (*solve)(fr_batch *batch, ptrdiff_t count, fr_shape shape, int degree, int with_variance);
} fr_local_loops;

FR_DECLARE_LOOPS(fr_local_loops)

#endif
