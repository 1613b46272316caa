#include "local.h"

#include "../../losses/simd/elementary.h"
#include "sweep.h"

#define EACH_VECTOR(i, n) for (ptrdiff_t i = 0; i < (n); i += FR_LANES)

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
    EACH_VECTOR(i, n) {
        vec sum = splat(0);
        for (ptrdiff_t j = 0; j < n_dims; j++) {
            vec offset = load(points + j * ld + i) - query[j];
            sum = multiply_add(offset, offset, sum);
        }
        store(squares + i, sum);
    }
    for (; n % FR_ROW_STEP; n++) squares[n] = INFINITY;
}

static fr_bracket bracket(const double *squares, const double *masses, ptrdiff_t n, double limit)
{
    vec mass = splat(0), largest = splat(0), next = splat(INFINITY);
    EACH_VECTOR(i, n) {
        vec square = load(squares + i);
        ivec within = square <= limit;
        vec inner = keep_where(within, square), outer = choose(within, splat(INFINITY), square);
        mass += keep_where(within, load(masses + i));
        largest = choose(inner > largest, inner, largest);
        next = choose(outer < next, outer, next);
    }
    fr_bracket found = {total(mass), 0, INFINITY};
    UNROLLED for (int lane = 0; lane < FR_LANES; lane++) {
        if (largest[lane] > found.largest) found.largest = largest[lane];
        if (next[lane] < found.next) found.next = next[lane];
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
    UNROLLED for (int lane = 0; lane < FR_LANES; lane++) bits |= (unsigned)(x[lane] <= limit) << lane;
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
            kernel = keep_where(u2 <= FR_GAUSSIAN_END, vec_exp(clamp(u2, 0, FR_GAUSSIAN_END) * -0.5));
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
