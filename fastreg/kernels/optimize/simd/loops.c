/* Compiled once per instruction set. */
#include "optimize.h"

#include "vector.h"

/* Doubles of each row to read before turning to the next rows, and how far on to prefetch. */
enum { STRETCH = 1024, AHEAD = 64 };

static int move(ptrdiff_t n, const double *x, const double *scales, const double *direction,
                double length, double *out)
{
    double distance = 0;
    _Pragma("omp simd reduction(+ : distance)") for (ptrdiff_t i = 0; i < n; i++) {
        out[i] = x[i] + length * scales[i] * direction[i];
        distance += __builtin_fabs(out[i] - x[i]);
    }
    return distance != 0;
}

static double scale(ptrdiff_t n, const double *scales, const double *direction, double *gradient)
{
    double slope = 0;
    _Pragma("omp simd reduction(+ : slope)") for (ptrdiff_t i = 0; i < n; i++) {
        gradient[i] *= scales[i];
        slope += gradient[i] * direction[i];
    }
    return slope;
}

static fr_step difference(ptrdiff_t n, const double *scales, const double *x, const double *next_x,
                          const double *gradient, const double *next_gradient, double *s, double *y)
{
    double ss = 0, sy = 0, yy = 0, xx = 0;
    _Pragma("omp simd reduction(+ : ss, sy, yy, xx)") for (ptrdiff_t i = 0; i < n; i++) {
        double unit = 1 / scales[i], place = next_x[i] * unit;
        double step = (next_x[i] - x[i]) * unit, change = next_gradient[i] - gradient[i];
        s[i] = step, y[i] = change;
        ss += step * step, sy += step * change, yy += change * change, xx += place * place;
    }
    return (fr_step){ss, sy, yy, xx};
}

INLINE void dots_tile(ptrdiff_t n, const double *rows, ptrdiff_t ld, int count, const double *a,
                      const double *b, double *out)
{
    vec with_a[4] = {{0}}, with_b[4] = {{0}};
    ptrdiff_t i = 0;
    for (; i + FR_LANES <= n; i += FR_LANES)
        UNROLLED for (int k = 0; k < count; k++) {
            vec cell = load(rows + k * ld + i);
            with_a[k] = multiply_add(cell, load(a + i), with_a[k]);
            with_b[k] = multiply_add(cell, load(b + i), with_b[k]);
        }
    UNROLLED for (int k = 0; k < count; k++) {
        pair total = lane_sums(with_a[k], with_b[k]);
        for (ptrdiff_t j = i; j < n; j++) total += rows[k * ld + j] * (pair){a[j], b[j]};
        out[2 * k] += total[0], out[2 * k + 1] += total[1];
    }
}

static void dots(ptrdiff_t n, const double *rows, ptrdiff_t ld, ptrdiff_t count, const double *a,
                 const double *b, double *out)
{
    for (ptrdiff_t k = 0; k < 2 * count; k++) out[k] = 0;
    for (ptrdiff_t i = 0; i < n; i += 16 * STRETCH) {
        ptrdiff_t length = smaller(16 * STRETCH, n - i), k = 0;
        for (; k + 4 <= count; k += 4)
            dots_tile(length, rows + k * ld + i, ld, 4, a + i, b + i, out + 2 * k);
        if (k < count) dots_tile(length, rows + k * ld + i, ld, 2, a + i, b + i, out + 2 * k);
    }
}

static double mix(ptrdiff_t n, const double *rows, ptrdiff_t ld, ptrdiff_t count,
                  const double *coef, double factor, const double *a, double *out)
{
    vec slope = {0};
    ptrdiff_t i = 0;
    for (; i + 4 * FR_LANES <= n; i += 4 * FR_LANES) {
        vec sum[4];
        UNROLLED for (int v = 0; v < 4; v++) sum[v] = factor * load(a + i + v * FR_LANES);
        for (ptrdiff_t k = 0; k < count; k++)
            UNROLLED for (int v = 0; v < 4; v++) {
                const double *cell = rows + k * ld + i + v * FR_LANES;
                if (v * FR_LANES % 8 == 0) __builtin_prefetch(cell + AHEAD);
                sum[v] = multiply_add(load(cell), splat(coef[k]), sum[v]);
            }
        UNROLLED for (int v = 0; v < 4; v++) {
            store(out + i + v * FR_LANES, sum[v]);
            slope = multiply_add(sum[v], load(a + i + v * FR_LANES), slope);
        }
    }
    double total = lane_sums(slope, slope)[0];
    for (; i < n; i++) {
        double sum = factor * a[i];
        for (ptrdiff_t k = 0; k < count; k++) sum += coef[k] * rows[k * ld + i];
        out[i] = sum;
        total += sum * a[i];
    }
    return total;
}

FR_DEFINE_LOOPS(fr_optimize_loops) = {
    .move = move, .scale = scale, .difference = difference, .dots = dots, .mix = mix,
};
