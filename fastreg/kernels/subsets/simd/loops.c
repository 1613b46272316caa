/* Compiled once per instruction set. subsets.h documents each loop. */
#include "subsets.h"

#include <math.h>

#include "double_double.h"
#include "vector.h"

enum { WIDEST_TILE = 8, INDEX_MASK = 1023 };

static void sweep(double *high, double *low, ptrdiff_t ld, ptrdiff_t n, ptrdiff_t k, double sign,
                  double *work)
{
    double *own_high = high + k * ld, *own_low = low + k * ld;
    dd zero = dd_of(0, 0), inverse = dd_divide(dd_of(1, 0), dd_add(dd_of(own_high[k], own_low[k]), zero));
    _Pragma("omp simd simdlen(8)") for (ptrdiff_t j = 0; j < ld; j++) {
        dd own = dd_add(dd_of(own_high[j], own_low[j]), zero);
        dd factor = dd_add(dd_multiply(own, inverse), zero);
        own_high[j] = own.high, own_low[j] = own.low;
        work[j] = factor.high, work[ld + j] = factor.low;
    }
    for (ptrdiff_t i = 0; i < n; i++) {
        if (i == k) continue;
        dd factor = dd_of(-work[i], -work[ld + i]);
        double *to_high = high + i * ld, *to_low = low + i * ld;
        _Pragma("omp simd simdlen(8)") for (ptrdiff_t j = 0; j < ld; j++)
            dd_accumulate(to_high + j, to_low + j, dd_multiply(factor, dd_of(own_high[j], own_low[j])));
    }
    for (ptrdiff_t i = 0; i < n; i++) {
        high[i * ld + k] = own_high[i] = sign * work[i];
        low[i * ld + k] = own_low[i] = sign * work[ld + i];
    }
    own_high[k] = -inverse.high, own_low[k] = -inverse.low;
}

static void doubts(const double *rows, ptrdiff_t ld, ptrdiff_t n, const uint8_t *active,
                   const double *noise, double *out)
{
    for (ptrdiff_t j = 0; j < ld; j += FR_LANES) store(out + j, load(noise + j));
    for (ptrdiff_t i = 0; i < n; i++)
        for (ptrdiff_t j = 0; j < (active[i] ? ld : 0); j += FR_LANES) {
            vec size = (vec)((ivec)load(rows + i * ld + j) & INT64_MAX);
            store(out + j, multiply_add(size, splat(noise[i]), load(out + j)));
        }
    for (ptrdiff_t j = 0; j < ld; j += FR_LANES) store(out + j, load(out + j) * load(out + j));
}

INLINE void subtract_tile(const double *start, const double *rows, ptrdiff_t ld,
                          const double *factors, ptrdiff_t stride, ptrdiff_t count, double *out,
                          int width)
{
    vec sum[WIDEST_TILE];
    UNROLLED for (int k = 0; k < width; k++) sum[k] = load(start + k * FR_LANES);
    for (ptrdiff_t t = 0; t < count; t++) {
        vec factor = splat(-factors[t * stride]);
        UNROLLED for (int k = 0; k < width; k++)
            sum[k] = multiply_add(factor, load(rows + t * ld + k * FR_LANES), sum[k]);
    }
    UNROLLED for (int k = 0; k < width; k++) store(out + k * FR_LANES, sum[k]);
}

INLINE void subtract_strided(const double *start, const double *rows, ptrdiff_t ld,
                             const double *factors, ptrdiff_t stride, ptrdiff_t count, ptrdiff_t n,
                             double *out)
{
#define TILE(width) \
    case width: subtract_tile(start + at, rows + at, ld, factors, stride, count, out + at, width); break;
    for (ptrdiff_t at = 0; at < n; at += WIDEST_TILE * FR_LANES)
        switch (smaller((n - at) / FR_LANES, WIDEST_TILE)) {
            TILE(1) TILE(2) TILE(3) TILE(4) TILE(5) TILE(6) TILE(7) TILE(8)
        }
}

static void subtract_rows(const double *start, const double *rows, ptrdiff_t ld,
                          const double *factors, ptrdiff_t count, ptrdiff_t n, double *out)
{
    subtract_strided(start, rows, ld, factors, 1, count, n, out);
}

static void add_outer(double *matrix, ptrdiff_t ld, ptrdiff_t m, const double *vector, double factor)
{
    for (ptrdiff_t j = 0; j < ld; j += FR_LANES) {
        vec scaled = load(vector + j) * factor;
        _Pragma("GCC unroll 4") for (ptrdiff_t i = 0; i < m; i++)
            store(matrix + i * ld + j, multiply_add(splat(vector[i]), scaled, load(matrix + i * ld + j)));
    }
}

/* Gentleman's rotations, which need no square root. */
static double rotate_in(double *triangle, double *pivots, ptrdiff_t ld, ptrdiff_t first,
                        ptrdiff_t m, double *row, double weight, double tolerance)
{
    for (ptrdiff_t i = first; i < m; i++) {
        double lead = row[i], brought = weight * lead * lead, pivot = pivots[i];
        if (brought <= (pivot ? 0 : tolerance)) continue;
        double *own = triangle + i * ld, inverse = 1 / (pivot + brought);
        vec cosine = splat(pivot * inverse), sine = splat(weight * lead * inverse);
        ptrdiff_t j = (i + 1) / FR_LANES * FR_LANES;
        vec incoming = keep_where(lane_numbers() + j > i, load(row + j));
        pivots[i] += brought;
        if (!pivot) {
            for (; j <= m; j += FR_LANES, incoming = load(row + j)) store(own + j, sine * incoming);
            return 0;
        }
        for (; j <= m; j += FR_LANES, incoming = load(row + j)) {
            vec held = load(own + j);
            store(row + j, multiply_add(splat(-lead), held, incoming));
            store(own + j, multiply_add(sine, incoming, cosine * held));
        }
        weight *= cosine[0];
    }
    return weight * row[m] * row[m];
}

static void column_sums(const double *triangle, const double *pivots, ptrdiff_t ld, ptrdiff_t first,
                        ptrdiff_t m, double *squares, double *products)
{
    for (ptrdiff_t j = first; j < m; j++) {
        squares[j] = pivots[j];
        products[j] = pivots[j] ? pivots[j] * triangle[j * ld + m] : 0;
    }
    for (ptrdiff_t i = first; i < m; i++) {
        if (!pivots[i]) continue;
        const double *own = triangle + i * ld;
        vec pivot = splat(pivots[i]), target = splat(own[m]);
        for (ptrdiff_t j = (i + 1) / FR_LANES * FR_LANES; j < m; j += FR_LANES) {
            vec weighted = pivot * load(own + j);
            store(squares + j, multiply_add(weighted, load(own + j), load(squares + j)));
            store(products + j, multiply_add(weighted, target, load(products + j)));
        }
    }
}

static double eliminate(const fr_side *side, ptrdiff_t depth, ptrdiff_t j)
{
    ptrdiff_t ld = side->ld;
    const double *factors = side->levels + 2 * ld;
    double *level = side->levels + 3 * ld * depth, *row = level + 2 * ld, *next = row + ld;
    double scale = 1 / sqrt(level[j]), step = level[ld + j] * scale;
    subtract_strided(side->matrix + j * ld, factors, 3 * ld, factors + j, 3 * ld, depth, ld, row);
    for (ptrdiff_t i = 0; i < ld; i += FR_LANES) {
        vec factor = load(row + i) * scale;
        store(row + i, factor);
        store(next + i, multiply_add(-factor, factor, load(level + i)));
        store(next + ld + i, multiply_add(factor, splat(-step), load(level + ld + i)));
    }
    return step * step;
}

static void single_moves(const fr_columns *columns, fr_extremes *extremes)
{
    fr_columns c = *columns;
    vec most_gain = splat(0), least_loss = splat(-INFINITY), strongest = splat(0);
    /* A key is a loss cut to 22 bits, so that rounding seldom breaks a tie, and then its place. */
    ivec places = (INDEX_MASK + (1LL << 29)) - lane_numbers();
    for (ptrdiff_t j = 0; j < c.ld; j += FR_LANES, places -= FR_LANES) {
        ivec is_free = *(const ivec *)(c.is_free + j);
        vec product = load(c.adding + c.ld + j), coef = load(c.dropping + c.ld + j);
        vec gain = keep_where(is_free, product * product / load(c.adding + j));
        vec loss = coef * coef / load(c.dropping + j);
        vec key = (vec)(((ivec)(loss + 1e-290) >> 30 << 30) | places);
        store(c.gains + j, gain);
        store(c.losses + j, loss);
        most_gain = greater(gain, most_gain);
        least_loss = greater(choose(is_free, -loss, least_loss), least_loss);
        strongest = greater(keep_where(is_free, key), strongest);
    }
    extremes->most_gain = greatest_lane(most_gain);
    extremes->least_loss = -greatest_lane(least_loss);
    extremes->strongest = INDEX_MASK - (((ivec)splat(greatest_lane(strongest)))[0] & INDEX_MASK);
}

static double appraise(const fr_columns *columns, double mix)
{
    fr_columns c = *columns;
    vec separable = splat(0);
    for (ptrdiff_t j = 0; j < c.ld; j += FR_LANES) {
        ivec is_free = *(const ivec *)(c.is_free + j);
        vec coef = keep_where(is_free, load(c.dropping + c.ld + j)), own = coef * load(c.spare + j);
        vec product = keep_where(is_free, load(c.adding + c.ld + j));
        vec slope = multiply_add(splat(mix), own - product, product);
        store(c.worths + j, slope * slope * load(c.spare_inverse + j));
        separable = multiply_add(own, coef, separable);
    }
    return lane_sum(separable);
}

static double best_mix(const fr_columns *columns, double least, double coupled)
{
    fr_columns c = *columns;
    vec above = splat(0), below = splat(0);
    for (ptrdiff_t j = 0; j < c.ld; j += FR_LANES) {
        ivec chosen = (load(c.worths + j) >= least) & *(const ivec *)(c.is_free + j);
        vec product = keep_where(chosen, load(c.adding + c.ld + j));
        vec rest = product - keep_where(chosen, load(c.dropping + c.ld + j)) * load(c.spare + j);
        vec scaled = rest * load(c.spare_inverse + j);
        above = multiply_add(scaled, product, above);
        below = multiply_add(scaled, rest, below);
    }
    pair sums = lane_sums(above, below);
    double mix = sums[0] / (sums[1] + coupled);
    return mix < 0 ? 0 : mix < 1 ? mix : 1;
}

/* Each value's place is the number of larger ones, which takes no branch to count. */
static ptrdiff_t sort_above(const double *values, ptrdiff_t n, double cut, double *scratch,
                            double *sorted)
{
    ptrdiff_t count = 0;
#if FR_LANES == 8
    for (ptrdiff_t j = 0; j < n; j += FR_LANES) {
        __mmask8 above = _mm512_cmp_pd_mask(load(values + j), splat(cut), _CMP_GT_OQ);
        store(scratch + count, _mm512_maskz_compress_pd(above, load(values + j)));
        count += __builtin_popcount(above);
    }
#else
    for (ptrdiff_t j = 0; j < n; j++) {
        scratch[count] = values[j];
        count += values[j] > cut;
    }
#endif
    int64_t *keys = (int64_t *)scratch;
    for (ptrdiff_t j = 0; j < count; j += FR_LANES) {
        ivec numbers = lane_numbers() + j;
        *(ivec *)(keys + j) = (((ivec)load(scratch + j) | INDEX_MASK) + 1 + numbers) & (numbers < count);
    }
    for (ptrdiff_t j = 0; j < count; j += FR_LANES) {
        vec own = load(scratch + j);
        ivec places = {0};
        for (ptrdiff_t i = 0; i < count; i++) places -= splat(scratch[i]) > own;
        UNROLLED for (int lane = 0; lane < FR_LANES; lane++) sorted[places[lane]] = own[lane];
    }
    return count;
}

FR_DEFINE_LOOPS(fr_subset_loops) = {
    .sweep = sweep,
    .doubts = doubts,
    .subtract_rows = subtract_rows,
    .add_outer = add_outer,
    .rotate_in = rotate_in,
    .column_sums = column_sums,
    .eliminate = eliminate,
    .single_moves = single_moves,
    .appraise = appraise,
    .best_mix = best_mix,
    .sort_above = sort_above,
};
