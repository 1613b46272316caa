#include "local.h"

#include "../../losses/simd/elementary.h"
#include "sweep.h"
#include "search.h"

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

/* The slow part of a kernel: 1 - |u|^inner, or the Gaussian itself. */
INLINE vec kernel_core(vec square, fr_shape shape, double scale, double nearest)
{
    if (!shape.inner) {
        vec u2 = (square - nearest) * scale;
        return keep_where((uvec)u2 <= (uvec)splat(FR_GAUSSIAN_END), vec_exp(u2 * -0.5));
    }
    vec u2 = square * scale;
    if (nearest > 0) u2 = choose(square >= nearest, u2, splat(2));
    if (shape.inner == 2) return 1 - u2;
    if (shape.inner == 1) return 1 - square_root(u2);
    return multiply_add(-square_root(u2), u2, splat(1));
}

INLINE vec kernel_from(vec core, fr_shape shape)
{
    if (!shape.inner) return core;
    if (!shape.outer) return keep_where(core >= -2 * FR_EDGE, splat(1));
    vec kernel = core;
    if (shape.outer > 1) kernel *= core;
    if (shape.outer > 2) kernel *= core;
    return keep_where(core >= shape.inner * FR_EDGE, kernel);
}

INLINE double scale_of(fr_kernel kernel)
{
    return 1 / (kernel.radius_squared > DBL_MIN ? kernel.radius_squared : DBL_MIN);
}

static void weigh(double *squares, double *weights, ptrdiff_t n, fr_kernel kernel)
{
    double scale = scale_of(kernel);
    EACH_VECTOR(i, n) {
        vec core = kernel_core(load(squares + i), kernel.shape, scale, kernel.nearest);
        vec values = kernel_from(core, kernel.shape);
        store(squares + i, values);
        store(weights + i, values * load(weights + i));
    }
}

enum { MOST_FUSED = 6 };

INLINE vec core_of_run(fr_runs runs, ptrdiff_t run, int v, const vec *query, const double *squares,
                       fr_kernel kernel, double scale, int n_dims)
{
    const double *coordinates = runs.coordinates + runs.starts[run] + v;
    vec square = splat(0);
    if (!n_dims) square = load(squares + run * FR_RUN + v);
    UNROLLED for (int j = 0; j < n_dims; j++) {
        vec offset = load(coordinates + j * runs.ld) - query[j];
        if (j) square = multiply_add(offset, offset, square);
        else square = offset * offset;
    }
    return kernel_core(square, kernel.shape, scale, kernel.nearest);
}

INLINE void add_terms(fr_runs runs, ptrdiff_t at, const vec *query, vec kernel, int n_dims,
                      int degree, vec totals[][MOST_FUSED])
{
    vec terms[MOST_FUSED + 1], weight = kernel * load(runs.weights + at);
    int m = 1 + n_dims;
    UNROLLED for (int j = 0; j < n_dims; j++) {
        terms[1 + j] = load(runs.coordinates + j * runs.ld + at) - query[j];
        UNROLLED for (int k = 0; k <= j && degree > 1; k++)
            terms[m++] = terms[1 + j] * terms[1 + k];
    }
    terms[m] = load(runs.targets + at);
    totals[0][0] += weight;
    totals[m][0] = multiply_add(weight, terms[m], totals[m][0]);
    UNROLLED for (int k = 1; k < m; k++) {
        vec weighted = weight * terms[k];
        totals[k][0] += weighted;
        UNROLLED for (int j = k; j <= m; j++)
            totals[j][k] = multiply_add(weighted, terms[j], totals[j][k]);
    }
}

/* The kernels' cores are found some runs ahead, so that no sum waits for a root or a series. */
INLINE void products_of(fr_runs runs, const double *place, const double *squares, fr_kernel kernel,
                        int n_dims, int degree, double *sums, ptrdiff_t ld)
{
    enum { AHEAD = 8 };
    const int m = 1 + n_dims + (degree > 1) * n_dims * (n_dims + 1) / 2;
    const double scale = scale_of(kernel);
    vec totals[MOST_FUSED + 1][MOST_FUSED], query[MOST_FUSED], cores[AHEAD][FR_RUN / FR_LANES];
    UNROLLED for (int j = 0; j < n_dims; j++) query[j] = splat(place[j]);
    UNROLLED for (int j = 0; j <= m; j++)
        UNROLLED for (int k = 0; k < m; k++) totals[j][k] = splat(0);
    for (ptrdiff_t run = -AHEAD; run < runs.count; run++)
        EACH_IN_RUN(v) {
            vec *core = &cores[(size_t)run % AHEAD][v / FR_LANES];
            if (__builtin_expect(run >= 0, 1))
                add_terms(runs, runs.starts[run] + v, query, kernel_from(*core, kernel.shape),
                          n_dims, degree, totals);
            if (__builtin_expect(run + AHEAD < runs.count, 1))
                *core = core_of_run(runs, run + AHEAD, v, query, squares, kernel, scale, n_dims);
        }
    UNROLLED for (int j = 0; j <= m; j++)
        UNROLLED for (int k = 0; k <= j && k < m; k++) sums[j * ld + k] = lane_sum(totals[j][k]);
}

/* Each degree's default kernel gets code of its own. */
INLINE int products_by_kernel(const fr_runs *runs, const double *query, const double *squares,
                              fr_kernel kernel, int n_dims, int degree, double *sums, ptrdiff_t ld)
{
    fr_kernel usual = {{0, 0}, kernel.radius_squared, kernel.nearest};
    if (degree) usual.shape = (fr_shape){3, 3}, usual.nearest = 0;
    if (kernel.shape.inner == usual.shape.inner && (!degree || !kernel.nearest))
        products_of(*runs, query, squares, usual, n_dims, degree, sums, ld);
    else products_of(*runs, query, squares, kernel, n_dims, degree, sums, ld);
    return 1;
}

static int products(const fr_runs *runs, const double *query, const double *squares,
                    fr_kernel kernel, int degree, double *sums, ptrdiff_t ld)
{
#define CASE(dims, power) \
    if (degree == power && (!power || runs->n_dims == dims)) \
        return products_by_kernel(runs, query, squares, kernel, dims, power, sums, ld)
    CASE(0, 0);
    CASE(1, 1);
    CASE(2, 1);
    CASE(3, 1);
    CASE(4, 1);
    CASE(1, 2);
    CASE(2, 2);
    return 0;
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
    .sort_boxes = sort_boxes,
    .bracket = bracket,
    .sift = sift,
    .runs_within = runs_within,
    .products = products,
    .weigh = weigh,
    .roots = roots,
    .times_centred = times_centred,
    .add_powers = add_powers,
    .advance = advance,
    .solve = solve,
};
