/* Loops over one run of values, of any length. */
#include "double_double.h"
#include "vector.h"

static double dot(const double *a, const double *b, ptrdiff_t n)
{
    vec sum[4] = {{0}};
    ptrdiff_t i = 0;
    for (; i + 4 * FR_LANES <= n; i += 4 * FR_LANES)
        UNROLLED for (int v = 0; v < 4; v++)
            sum[v] = multiply_add(load(a + i + v * FR_LANES), load(b + i + v * FR_LANES), sum[v]);
    for (; i + FR_LANES <= n; i += FR_LANES) sum[0] = multiply_add(load(a + i), load(b + i), sum[0]);
    pair halves = lane_sums(sum[0] + sum[1], sum[2] + sum[3]);
    double total = halves[0] + halves[1];
    for (; i < n; i++) total += a[i] * b[i];
    return total;
}

static int copy_finite(const double *from, ptrdiff_t n, double *to)
{
    vec zeros = {0};
    double zero = 0;
    ptrdiff_t i = 0;
    for (; i < n && n >= FR_LANES; i += FR_LANES) {
        ptrdiff_t at = smaller(i, n - FR_LANES); /* the last vector may repeat some values */
        vec values = load(from + at);
        store(to + at, values);
        zeros += values * 0;
    }
    for (; i < n; i++) zero += (to[i] = from[i]) * 0;
    return zero + lane_sum(zeros) == 0;
}

static void axpy_extended(ptrdiff_t n, double a_high, double a_low,
                          const double *x_high, const double *x_low, double *y_high, double *y_low)
{
    dd a = dd_of(a_high, a_low);
    if (x_low) {
        _Pragma("omp simd") for (ptrdiff_t i = 0; i < n; i++)
            dd_accumulate(y_high + i, y_low + i, dd_multiply(a, dd_of(x_high[i], x_low[i])));
    } else {
        _Pragma("omp simd") for (ptrdiff_t i = 0; i < n; i++)
            dd_accumulate(y_high + i, y_low + i, dd_multiply(a, dd_of(x_high[i], 0)));
    }
}
