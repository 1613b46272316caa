/* Compiled once per instruction set. */
#include "optimize.h"

#include "vector.h"

typedef float fvec VECTOR_OF(float, FR_LANES);

/* Bytes of a row to fetch ahead: there are more rows than the processor follows by itself. */
enum { AHEAD = 512 };

INLINE double cell(const char *row, ptrdiff_t i, int single)
{
    return single ? ((const float *)row)[i] : ((const double *)row)[i];
}

INLINE vec cells(const char *row, ptrdiff_t i, int single)
{
    if (!single) return load((const double *)row + i);
    fvec narrow = *(const fvec *)((const float *)row + i);
#if FR_LANES == 8 && defined(__AVX512F__)
    return _mm512_cvtps_pd(narrow);
#elif FR_LANES == 4 && defined(__AVX__)
    return _mm256_cvtps_pd(narrow);
#else
    return __builtin_convertvector(narrow, vec);
#endif
}

static void move(const fr_operands *of, ptrdiff_t start, ptrdiff_t stop, double *totals)
{
    const fr_operands o = *of;
    double distance = 0;
    _Pragma("omp simd reduction(+ : distance)") for (ptrdiff_t i = start; i < stop; i++) {
        double next = o.x[i] + o.factor * o.scales[i] * o.direction[i];
        distance += __builtin_fabs(next - o.x[i]);
        o.next_x[i] = next;
    }
    totals[0] += distance;
}

static void scale(const fr_operands *of, ptrdiff_t start, ptrdiff_t stop, double *totals)
{
    const fr_operands o = *of;
    double slope = 0;
    _Pragma("omp simd reduction(+ : slope)") for (ptrdiff_t i = start; i < stop; i++) {
        double scaled = o.next_gradient[i] * o.scales[i];
        slope += scaled * o.direction[i];
        o.next_gradient[i] = scaled;
    }
    totals[0] += slope;
}

INLINE void difference_as(const fr_operands o, ptrdiff_t start, ptrdiff_t stop, double *totals,
                          int single)
{
    char *s = o.rows.data + o.row * o.rows.stride, *y = s + o.rows.stride;
    double ss = 0, sy = 0, yy = 0, xx = 0;
    _Pragma("omp simd reduction(+ : ss, sy, yy, xx)") for (ptrdiff_t i = start; i < stop; i++) {
        double unit = 1 / o.scales[i], place = o.next_x[i] * unit;
        double step = (o.next_x[i] - o.x[i]) * unit, change = o.next_gradient[i] - o.gradient[i];
        ss += step * step, sy += step * change, yy += change * change, xx += place * place;
        if (single)
            ((float *)s)[i] = o.factor * step, ((float *)y)[i] = o.factor * change;
        else
            ((double *)s)[i] = o.factor * step, ((double *)y)[i] = o.factor * change;
    }
    totals[0] += ss, totals[1] += sy, totals[2] += yy, totals[3] += xx;
}

INLINE void dots_tile(const fr_operands o, ptrdiff_t first, int count, ptrdiff_t start,
                      ptrdiff_t stop, double *totals, int single)
{
    const char *rows = o.rows.data + first * o.rows.stride;
    const char *other = o.rows.data + o.row * o.rows.stride;
    vec with_gradient[4] = {{0}}, with_other[4] = {{0}};
    ptrdiff_t i = start;
    for (; i + FR_LANES <= stop; i += FR_LANES) {
        vec a = load(o.gradient + i), b = cells(other, i, single);
        UNROLLED for (int k = 0; k < count; k++) {
            if (single) __builtin_prefetch(rows + k * o.rows.stride + 4 * i + 2 * AHEAD);
            vec value = cells(rows + k * o.rows.stride, i, single);
            with_gradient[k] = multiply_add(value, a, with_gradient[k]);
            with_other[k] = multiply_add(value, b, with_other[k]);
        }
    }
    UNROLLED for (int k = 0; k < count; k++) {
        pair total = lane_sums(with_gradient[k], with_other[k]);
        for (ptrdiff_t j = i; j < stop; j++)
            total += cell(rows + k * o.rows.stride, j, single)
                     * (pair){o.gradient[j], cell(other, j, single)};
        totals[2 * (first + k)] += total[0], totals[2 * (first + k) + 1] += total[1];
    }
}

INLINE void dots_as(const fr_operands o, ptrdiff_t start, ptrdiff_t stop, double *totals, int single)
{
    ptrdiff_t k = 0;
    for (; k + 4 <= o.rows.count; k += 4) dots_tile(o, k, 4, start, stop, totals, single);
    if (k < o.rows.count) dots_tile(o, k, 2, start, stop, totals, single);
}

INLINE void mix_as(const fr_operands o, ptrdiff_t start, ptrdiff_t stop, double *totals, int single)
{
    vec slopes = {0};
    ptrdiff_t i = start;
    for (; i + 4 * FR_LANES <= stop; i += 4 * FR_LANES) {
        vec sum[4];
        UNROLLED for (int v = 0; v < 4; v++) sum[v] = o.factor * load(o.gradient + i + v * FR_LANES);
        for (ptrdiff_t k = 0; k < o.rows.count; k++) {
            const char *row = o.rows.data + k * o.rows.stride;
            UNROLLED for (int v = 0; v < 4; v++) {
                ptrdiff_t at = i + v * FR_LANES;
                if (single && v * FR_LANES % 16 == 0) __builtin_prefetch(row + 4 * at + AHEAD);
                sum[v] = multiply_add(cells(row, at, single), splat(o.coef[k]), sum[v]);
            }
        }
        UNROLLED for (int v = 0; v < 4; v++) {
            slopes = multiply_add(sum[v], load(o.gradient + i + v * FR_LANES), slopes);
            store(o.direction + i + v * FR_LANES, sum[v]);
        }
    }
    double slope = lane_sums(slopes, slopes)[0];
    for (; i < stop; i++) {
        double sum = o.factor * o.gradient[i];
        for (ptrdiff_t k = 0; k < o.rows.count; k++)
            sum += o.coef[k] * cell(o.rows.data + k * o.rows.stride, i, single);
        o.direction[i] = sum;
        slope += sum * o.gradient[i];
    }
    totals[0] += slope;
}

#define IN_EITHER_PRECISION(name) \
    static void name(const fr_operands *of, ptrdiff_t start, ptrdiff_t stop, double *totals) \
    { \
        if (of->rows.single) \
            name##_as(*of, start, stop, totals, 1); \
        else \
            name##_as(*of, start, stop, totals, 0); \
    }

IN_EITHER_PRECISION(difference)
IN_EITHER_PRECISION(dots)
IN_EITHER_PRECISION(mix)

FR_DEFINE_LOOPS(fr_optimize_loops) = {
    .move = move, .scale = scale, .difference = difference, .dots = dots, .mix = mix,
};
