#include "local.h"

#include "../../losses/simd/elementary.h"
#include "sweep.h"

#define EACH_VECTOR(i, n) for (ptrdiff_t i = 0; i < (n); i += FR_LANES)

enum { RUN_VECTORS = FR_ROW_STEP / FR_LANES };

INLINE vec square_root(vec x)
{
#if FR_LANES == 8 && defined(__AVX512F__)
    return _mm512_sqrt_pd(x);
#elif FR_LANES == 4 && defined(__AVX__)
    return _mm256_sqrt_pd(x);
#else
    UNROLLED for (int lane = 0; lane < FR_LANES; lane++) x[lane] = sqrt(x[lane]);
    return x;
#endif
}

INLINE double total(vec x) { return lane_sums(x, x)[0]; }

static void distances(const double *points, ptrdiff_t ld, ptrdiff_t n_dims, ptrdiff_t n,
                      const double *query, double *squares)
{
    for (ptrdiff_t run = 0; run < n; run += FR_ROW_STEP) {
        vec sums[RUN_VECTORS] = {{0}};
        for (ptrdiff_t j = 0; j < n_dims; j++)
            UNROLLED for (int v = 0; v < RUN_VECTORS; v++) {
                vec offset = load(points + j * ld + run + v * FR_LANES) - query[j];
                sums[v] = multiply_add(offset, offset, sums[v]);
            }
        UNROLLED for (int v = 0; v < RUN_VECTORS; v++) store(squares + run + v * FR_LANES, sums[v]);
    }
    for (; n % FR_ROW_STEP; n++) squares[n] = INFINITY;
}

/* Adds a vector to the running mass, largest and next of a bracket. No square is NaN. */
INLINE void add_to_bracket(vec square, vec masses, double limit, vec *mass, vec *largest, vec *next)
{
#if FR_LANES == 8 && defined(__AVX512F__)
    __mmask8 within = _mm512_cmp_pd_mask(square, splat(limit), _CMP_LE_OQ);
    *mass = _mm512_mask_add_pd(*mass, within, *mass, masses);
    *largest = _mm512_mask_max_pd(*largest, within, *largest, square);
    *next = _mm512_mask_min_pd(*next, ~within, *next, square);
#else
    ivec within = square <= limit;
    vec inner = keep_where(within, square), outer = choose(within, splat(INFINITY), square);
    *mass += keep_where(within, masses);
    *largest = choose(inner > *largest, inner, *largest);
    *next = choose(outer < *next, outer, *next);
#endif
}

static fr_bracket bracket(const double *squares, const double *masses, ptrdiff_t n, double limit)
{
    vec mass[2] = {{0}}, largest[2] = {{0}}, next[2] = {splat(INFINITY), splat(INFINITY)};
    for (ptrdiff_t i = 0; i < n; i += 2 * FR_LANES)
        UNROLLED for (int half = 0; half < 2; half++)
            add_to_bracket(load(squares + i + half * FR_LANES), load(masses + i + half * FR_LANES),
                           limit, mass + half, largest + half, next + half);
    vec most = choose(largest[0] > largest[1], largest[0], largest[1]);
    vec least = choose(next[0] < next[1], next[0], next[1]);
    fr_bracket found = {total(mass[0] + mass[1]), 0, INFINITY};
    UNROLLED for (int lane = 0; lane < FR_LANES; lane++) {
        found.largest = most[lane] > found.largest ? most[lane] : found.largest;
        found.next = least[lane] < found.next ? least[lane] : found.next;
    }
    return found;
}

INLINE unsigned lanes_within(vec x, double limit)
{
#if FR_LANES == 8 && defined(__AVX512F__)
    return _mm512_cmp_pd_mask(x, splat(limit), _CMP_LE_OQ);
#elif FR_LANES == 4 && defined(__AVX__)
    return _mm256_movemask_pd((vec)(x <= limit));
#else
    unsigned bits = 0;
    UNROLLED for (int lane = 0; lane < FR_LANES; lane++)
        bits |= (unsigned)(x[lane] <= limit) << lane;
    return bits;
#endif
}

static ptrdiff_t select_within(const double *squares, ptrdiff_t n, double limit, ptrdiff_t room,
                               ptrdiff_t *places)
{
    ptrdiff_t count = 0;
    for (ptrdiff_t run = 0; run < n; run += FR_ROW_STEP) {
        unsigned bits = 0;
        UNROLLED for (int i = 0; i < FR_ROW_STEP; i += FR_LANES)
            bits |= lanes_within(load(squares + run + i), limit) << i;
        for (; bits; bits &= bits - 1) {
            if (count == room) return -1;
            places[count++] = run + __builtin_ctz(bits);
        }
    }
    return count;
}

static void weigh(double *squares, const double *weights, ptrdiff_t n, fr_shape shape,
                  double radius_squared, double nearest, double *weighted)
{
    double scale = 1 / fmax(radius_squared, DBL_MIN);
    double end = shape.outer ? 1 - 2 * FR_EDGE : 1 + 2 * FR_EDGE;
    EACH_VECTOR(i, n) {
        vec square = load(squares + i), kernel = splat(1);
        if (shape.inner) {
            vec u2 = square * scale, power = u2;
            if (shape.inner != 2) power = square_root(u2);
            if (shape.inner == 3) power *= u2;
            for (int k = 0; k < shape.outer; k++) kernel *= 1 - power;
            kernel = keep_where(u2 <= end, kernel);
        } else {
            vec u2 = (square - nearest) * scale;
            kernel = keep_where(u2 <= FR_GAUSSIAN_END,
                                vec_exp(clamp(u2, 0, FR_GAUSSIAN_END) * -0.5));
        }
        kernel = keep_where(square >= nearest, kernel);
        store(squares + i, kernel);
        store(weighted + i, kernel * load(weights + i));
    }
}

static void roots(const double *values, ptrdiff_t n, double *out)
{
    EACH_VECTOR(i, n) store(out + i, square_root(load(values + i)));
}

static void times_centred(const double *factors, const double *values, double centre, ptrdiff_t n,
                          double *out)
{
    EACH_VECTOR(i, n) store(out + i, load(factors + i) * (load(values + i) - centre));
}

FR_DEFINE_LOOPS(fr_local_loops) = {
    .distances = distances,
    .bracket = bracket,
    .select = select_within,
    .weigh = weigh,
    .roots = roots,
    .times_centred = times_centred,
    .add_powers = add_powers,
    .advance = advance,
    .solve = solve,
};
