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

/* The kernel (1 - |u|^inner)^outer for |u| <= 1; or the Gaussian, if inner is zero. */
typedef struct {
    int inner, outer;
} fr_shape;

typedef struct {
    double mass, largest; /* of the points within a limit */
    double next;          /* the smallest value beyond it */
} fr_bracket;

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
    /* Squared distances from the query to n points; infinity up to a multiple of FR_ROW_STEP. */
    void (*distances)(const double *points, ptrdiff_t ld, ptrdiff_t n_dims, ptrdiff_t n,
                      const double *query, double *squares);

    fr_bracket (*bracket)(const double *squares, const double *masses, ptrdiff_t n, double limit);

    /* Lists the places of the squares within a limit, and counts them; -1 if they exceed `room`. */
    ptrdiff_t (*select)(const double *squares, ptrdiff_t n, double limit, ptrdiff_t room,
                        ptrdiff_t *places);

    /* Replaces squared distances by kernel values, and sets weighted to those times the weights.
     * Points nearer than `nearest` get zero, and a Gaussian is one there. */
    void (*weigh)(double *squares, const double *weights, ptrdiff_t n, fr_shape shape,
                  double radius_squared, double nearest, double *weighted);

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
