/* The innermost loops of local regression. Runs are readable up to FR_ROW_STEP past their ends. */
#ifndef FR_LOCAL_H
#define FR_LOCAL_H

#include "kernels.h"

/* Distances within this share of the radius lie on the window's edge, however they were rounded. */
#define FR_EDGE 1e-9
/* Past this squared distance, in standard deviations, a Gaussian is below 1e-16 of its peak. */
#define FR_GAUSSIAN_END 74.0
#define FR_MOST_POWERS 30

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

typedef struct {
    /* Squared distances from the query to n points; infinity up to a multiple of FR_ROW_STEP. */
    void (*distances)(const double *points, ptrdiff_t ld, ptrdiff_t n_dims, ptrdiff_t n,
                      const double *query, double *squares);

    fr_bracket (*bracket)(const double *squares, const double *masses, ptrdiff_t n, double limit);

    /* Replaces squared distances by kernel values, and sets weighted to those times the weights.
     * Points nearer than `nearest` get zero, and a Gaussian is one there. */
    void (*weigh)(double *squares, const double *weights, ptrdiff_t n, fr_shape shape,
                  double radius_squared, double nearest, double *weighted);

    void (*roots)(const double *values, ptrdiff_t n, double *out);

    /* out = factors * (values - centre) */
    void (*times_centred)(const double *factors, const double *values, double centre, ptrdiff_t n,
                          double *out);

    /* Adds n points, with t = (x - centre) * scale. With `damped`, w includes exp(-t² / 2). */
    void (*add_powers)(const double *x, const double *w, const double *y, ptrdiff_t n,
                       double centre, double scale, int damped, int n_powers, fr_power_sums *sums);
} fr_local_loops;

FR_DECLARE_LOOPS(fr_local_loops)

#endif
