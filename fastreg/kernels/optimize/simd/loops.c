/* Compiled once per instruction set. */
#include "optimize.h"

#include "read_vector.h"

/* Bytes of a row to fetch ahead: there are more rows than the processor follows by itself. */
enum { AHEAD = 512 };

INLINE double cell(const char *row, ptrdiff_t i, int single)
{
    return single ? ((const float *)row)[i] : ((const double *)row)[i];
}

INLINE void set_cell(char *row, ptrdiff_t i, double value, int single)
{
    if (single)
        ((float *)row)[i] = value;
    else
        ((double *)row)[i] = value;
}

INLINE vec cells(const char *row, ptrdiff_t i, int single)
{
    return single ? read_vector(row + 4 * i, 4) : read_vector(row + 8 * i, 8);
}

static void move(const fr_operands *of, ptrdiff_t start, ptrdiff_t stop, double *totals)
{
    const fr_operands o = *of;
    double distance = 0, *copy = o.copy ? o.copy : o.next_x;
    _Pragma("omp simd reduction(+ : distance)") for (ptrdiff_t i = start; i < stop; i++) {
        double next = o.x[i] + o.factor * o.scales[i - start] * o.direction[i];
        distance += __builtin_fabs(next - o.x[i]);
        o.next_x[i] = copy[i] = next;
    }
    totals[0] += distance;
}

static void scale(const fr_operands *of, ptrdiff_t start, ptrdiff_t stop, double *totals)
{
    const fr_operands o = *of;
    double slope = 0;
    _Pragma("omp simd reduction(+ : slope)") for (ptrdiff_t i = start; i < stop; i++) {
        double scaled = o.unscaled[i] * o.scales[i - start];
        slope += scaled * o.direction[i];
        o.next_gradient[i] = scaled;
    }
    totals[0] += slope;
}

INLINE void difference_as(const fr_operands o, ptrdiff_t start, ptrdiff_t stop, double *totals,
                          int single)
{
    char *s = o.rows.data + o.row * o.rows.stride, *y = s + o.rows.stride;
    const char *s0 = o.rows.data + o.earlier * o.rows.stride, *y0 = s0 + o.rows.stride;
    double ss = 0, sy = 0, yy = 0, xx = 0, sy0 = 0, ys0 = 0;
    _Pragma("omp simd reduction(+ : ss, sy, yy, xx, sy0, ys0)")
    for (ptrdiff_t i = start; i < stop; i++) {
        double unit = 1 / o.scales[i - start], place = o.next_x[i] * unit;
        double step = (o.next_x[i] - o.x[i]) * unit, change = o.next_gradient[i] - o.gradient[i];
        ss += step * step, sy += step * change, yy += change * change, xx += place * place;
        sy0 += step * cell(y0, i, single), ys0 += change * cell(s0, i, single);
        set_cell(s, i, o.factor * step, single);
        set_cell(y, i, o.factor * change, single);
    }
    totals[0] += ss, totals[1] += sy, totals[2] += yy, totals[3] += xx;
    totals[4] += sy0, totals[5] += ys0;
}

INLINE void conjugate_as(const fr_operands o, ptrdiff_t start, ptrdiff_t stop, double *totals,
                         int single)
{
    char *s = o.rows.data + o.row * o.rows.stride, *y = s + o.rows.stride;
    const char *s0 = o.rows.data + o.earlier * o.rows.stride, *y0 = s0 + o.rows.stride;
    double sy = 0, of_s0 = o.coef[0], of_y0 = o.coef[1];
    _Pragma("omp simd reduction(+ : sy)") for (ptrdiff_t i = start; i < stop; i++) {
        double step = cell(s, i, single) - of_s0 * cell(s0, i, single);
        double change = cell(y, i, single) - of_y0 * cell(y0, i, single);
        sy += step * change;
        set_cell(s, i, step, single);
        set_cell(y, i, change, single);
    }
    totals[0] += sy;
}

INLINE void dots_tile(const fr_operands o, ptrdiff_t first, int count, ptrdiff_t start,
                      ptrdiff_t stop, double *totals, int single)
{
    const char *rows[4], *other = o.rows.data + o.row * o.rows.stride;
    UNROLLED for (int k = 0; k < count; k++)
        rows[k] = o.rows.data + o.order[first + k] * o.rows.stride;
    vec with_gradient[4] = {{0}}, with_other[4] = {{0}};
    ptrdiff_t i = start;
    for (; i + FR_LANES <= stop; i += FR_LANES) {
        vec a = load(o.gradient + i), b = cells(other, i, single);
        UNROLLED for (int k = 0; k < count; k++) {
            if (single) __builtin_prefetch(rows[k] + 4 * i + 2 * AHEAD);
            vec value = cells(rows[k], i, single);
            with_gradient[k] = multiply_add(value, a, with_gradient[k]);
            with_other[k] = multiply_add(value, b, with_other[k]);
        }
    }
    UNROLLED for (int k = 0; k < count; k++) {
        pair total = lane_sums(with_gradient[k], with_other[k]);
        for (ptrdiff_t j = i; j < stop; j++)
            total += cell(rows[k], j, single) * (pair){o.gradient[j], cell(other, j, single)};
        totals[2 * (first + k)] += total[0], totals[2 * (first + k) + 1] += total[1];
    }
}

INLINE void dots_as(const fr_operands o, ptrdiff_t start, ptrdiff_t stop, double *totals, int single)
{
    ptrdiff_t k = 0;
    for (; k + 4 <= o.rows.count; k += 4) dots_tile(o, k, 4, start, stop, totals, single);
    if (k < o.rows.count) dots_tile(o, k, 2, start, stop, totals, single);
}

/* direction = factor * base + coef . rows; returns its product with the gradient. */
INLINE double mix_tile(const fr_operands o, const double *base, ptrdiff_t start, ptrdiff_t stop,
                       int single)
{
    vec slopes = {0};
    ptrdiff_t i = start;
    for (; i + 4 * FR_LANES <= stop; i += 4 * FR_LANES) {
        vec sum[4];
        UNROLLED for (int v = 0; v < 4; v++) sum[v] = o.factor * load(base + i + v * FR_LANES);
        for (ptrdiff_t k = 0; k < o.rows.count; k++) {
            const char *row = o.rows.data + o.order[k] * o.rows.stride;
            UNROLLED for (int v = 0; v < 4; v++) {
                ptrdiff_t at = i + v * FR_LANES;
                if (single && v * FR_LANES % 16 == 0) __builtin_prefetch(row + 4 * at + 2 * AHEAD);
                sum[v] = multiply_add(cells(row, at, single), splat(o.coef[k]), sum[v]);
            }
        }
        UNROLLED for (int v = 0; v < 4; v++) {
            slopes = multiply_add(sum[v], load(o.gradient + i + v * FR_LANES), slopes);
            store(o.direction + i + v * FR_LANES, sum[v]);
        }
    }
    double slope = lane_sum(slopes);
    for (; i < stop; i++) {
        double sum = o.factor * base[i];
        for (ptrdiff_t k = 0; k < o.rows.count; k++)
            sum += o.coef[k] * cell(o.rows.data + o.order[k] * o.rows.stride, i, single);
        o.direction[i] = sum;
        slope += sum * o.gradient[i];
    }
    return slope;
}

/* Rows of floats are long, and memory delivers a few at a time faster than all at once. */
INLINE void mix_as(fr_operands o, ptrdiff_t start, ptrdiff_t stop, double *totals, int single)
{
    const double *base = o.gradient;
    ptrdiff_t left = o.rows.count;
    for (o.rows.count = 4; single && left > 4; left -= 4) {
        mix_tile(o, base, start, stop, single);
        base = o.direction, o.factor = 1, o.coef += 4, o.order += 4;
    }
    o.rows.count = left;
    totals[0] += mix_tile(o, base, start, stop, single);
}

static double gaps(const double *above, const double *below, const double *roots, double factor,
                   ptrdiff_t n, double *out)
{
    vec sums = {0};
    ptrdiff_t i = 0;
    for (; i + FR_LANES <= n; i += FR_LANES) {
        vec gap = load(above + i);
        if (below) gap -= load(below + i);
        gap *= factor;
        if (roots) gap = keep_where(load(roots + i) != 0, gap * load(roots + i));
        sums += gap * gap;
        store(out + i, gap);
    }
    double sum = lane_sum(sums);
    for (; i < n; i++) {
        double gap = factor * (below ? above[i] - below[i] : above[i]);
        out[i] = gap = !roots ? gap : roots[i] != 0 ? gap * roots[i] : 0;
        sum += gap * gap;
    }
    return sum;
}

/* The products of `count` rows with coef, fetched from memory; then their sum, from the cache. */
INLINE void normal_tile(fr_rows all, const ptrdiff_t *held, int count, ptrdiff_t width,
                        const double *origins, const double *roots, fr_targets targets,
                        const double *coef, double *totals, vec end_coef, vec *end, int single)
{
    const char *rows[4];
    UNROLLED for (int k = 0; k < count; k++) rows[k] = all.data + held[k] * all.stride;
    ptrdiff_t last = width - FR_LANES, ahead = all.stride * (all.stride < 512 ? 32 : count);
    vec sum[4] = {{0}}, ends[4] = {{0}};
    double factor[4];
    if (last >= 0) {
        UNROLLED for (int k = 0; k < count; k++) {
            ends[k] = cells(rows[k], last, single) - load(origins + last);
            sum[k] = ends[k] * end_coef;
        }
    }
    for (ptrdiff_t j = 0; j < last; j += FR_LANES)
        UNROLLED for (int k = 0; k < count; k++)
            sum[k] = multiply_add(cells(rows[k], j, single) - load(origins + j), load(coef + j),
                                  sum[k]);
    double squares = 0;
    UNROLLED for (int k = 0; k < count; k++) {
        double fitted = count == 1 ? lane_sum(sum[0])
                                   : lane_sums(sum[k & 2], sum[k | 1])[k & 1];
        for (ptrdiff_t j = 0; last < 0 && j < width; j++)
            fitted += (cell(rows[k], j, single) - origins[j]) * coef[j];
        double residual = roots[held[k]] * fitted - targets.factor * targets.values[held[k]];
        if (targets.replaced) targets.values[held[k]] = residual;
        squares += residual * residual;
        factor[k] = roots[held[k]] * residual;
        for (ptrdiff_t j = 0; last < 0 && j < width; j++)
            totals[j] += (cell(rows[k], j, single) - origins[j]) * factor[k];
        *end = multiply_add(ends[k], splat(factor[k]), *end);
    }
    totals[width] += squares;
    for (ptrdiff_t j = 0; j < last; j += FR_LANES) {
        vec total = load(totals + j), origin = load(origins + j);
        UNROLLED for (int k = 0; k < count; k++) {
            const char *next = rows[k] + ahead + j * (single ? 4 : 8);
            /* Long rows would push these out of the first cache. */
            if (all.stride < 2048) __builtin_prefetch(next);
            else __builtin_prefetch(next, 0, 2);
            total = multiply_add(cells(rows[k], j, single) - origin, splat(factor[k]), total);
        }
        store(totals + j, total);
    }
}

INLINE void normal_product_as(fr_rows rows, ptrdiff_t width, const double *origins,
                              const double *roots, fr_targets targets, const double *coef,
                              double *totals, int single)
{
    /* A row's last vector overlaps those before it; only its lanes from `overlap` on count. */
    ptrdiff_t held[4], overlap = width < FR_LANES ? FR_LANES : -width & (FR_LANES - 1);
    vec end_coef = {0}, end = {0};
    for (ptrdiff_t lane = overlap; lane < FR_LANES; lane++)
        end_coef[lane] = coef[width - FR_LANES + lane];
    int count = 0;
    for (ptrdiff_t r = 0; r < rows.count; r++) {
        if (roots[r] == 0) continue;
        held[count] = r;
        if (++count < 4) continue;
        normal_tile(rows, held, 4, width, origins, roots, targets, coef, totals, end_coef, &end, single);
        count = 0;
    }
    for (int k = 0; k < count; k++)
        normal_tile(rows, held + k, 1, width, origins, roots, targets, coef, totals, end_coef, &end,
                    single);
    for (ptrdiff_t lane = overlap; lane < FR_LANES; lane++)
        totals[width - FR_LANES + lane] += end[lane];
}

static void normal_product(fr_rows rows, ptrdiff_t width, const double *origins, const double *roots,
                           fr_targets targets, const double *coef, double *totals)
{
    if (rows.single)
        normal_product_as(rows, width, origins, roots, targets, coef, totals, 1);
    else
        normal_product_as(rows, width, origins, roots, targets, coef, totals, 0);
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
IN_EITHER_PRECISION(conjugate)
IN_EITHER_PRECISION(dots)
IN_EITHER_PRECISION(mix)

FR_DEFINE_LOOPS(fr_optimize_loops) = {
    .move = move, .scale = scale, .difference = difference, .conjugate = conjugate, .dots = dots,
    .mix = mix, .gaps = gaps, .normal_product = normal_product,
};
