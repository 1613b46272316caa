#include "local.h"

#include "../../losses/simd/elementary.h"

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

static void add_powers(const double *x, const double *w, const double *y, ptrdiff_t n,
                       double centre, double scale, int damped, int n_powers, fr_power_sums *sums)
{
    /* Several vectors at once hide the latency of each one's chain of products. */
    enum { CHAINS = 4 };
    vec of_w[FR_MOST_POWERS], of_y[FR_MOST_POWERS], size = splat(0), lanes;
    for (int k = 0; k < n_powers; k++) of_w[k] = of_y[k] = splat(0);
    UNROLLED for (int lane = 0; lane < FR_LANES; lane++) lanes[lane] = lane;
    for (ptrdiff_t first = 0; first < n; first += CHAINS * FR_LANES) {
        vec t[CHAINS], term[CHAINS], target[CHAINS];
        UNROLLED for (int c = 0; c < CHAINS; c++) {
            ptrdiff_t i = smaller(first + c * FR_LANES, n);
            ivec present = lanes < (double)(n - i);
            t[c] = keep_where(present, (load(x + i) - centre) * scale);
            term[c] = keep_where(present, load(w + i));
            if (damped) term[c] *= vec_exp(t[c] * t[c] * -0.5);
            target[c] = load(y + i);
            size = multiply_add(term[c], magnitude(target[c]), size);
        }
        for (int k = 0; k < n_powers; k++) {
            vec sum_w = of_w[k], sum_y = of_y[k];
            UNROLLED for (int c = 0; c < CHAINS; c++) {
                sum_w += term[c];
                sum_y = multiply_add(term[c], target[c], sum_y);
                term[c] *= t[c];
            }
            of_w[k] = sum_w, of_y[k] = sum_y;
        }
    }
    for (int k = 0; k < n_powers; k++) *(pair *)(sums->powers + 2 * k) += lane_sums(of_w[k], of_y[k]);
    sums->magnitude += total(size);
}

FR_DEFINE_LOOPS(fr_local_loops) = {
    .distances = distances,
    .bracket = bracket,
    .weigh = weigh,
    .roots = roots,
    .times_centred = times_centred,
    .add_powers = add_powers,
};
