/* Distances to points and boxes, and the selection of those that lie near. No square is NaN. */

#define EACH_IN_RUN(v) UNROLLED for (int v = 0; v < FR_RUN; v += FR_LANES)

#if FR_LANES == 8 && defined(__AVX512F__)
INLINE unsigned lanes_within(vec x, double limit)
{
    return _mm512_cmp_pd_mask(x, splat(limit), _CMP_LE_OQ);
}
#elif FR_LANES == 4 && defined(__AVX__)
INLINE unsigned lanes_within(vec x, double limit) { return _mm256_movemask_pd((vec)(x <= limit)); }
#else
INLINE unsigned lanes_within(vec x, double limit)
{
    unsigned bits = 0;
    UNROLLED for (int lane = 0; lane < FR_LANES; lane++)
        bits |= (unsigned)(x[lane] <= limit) << lane;
    return bits;
}
#endif

INLINE unsigned run_within(const double *squares, double limit)
{
    unsigned bits = 0;
    EACH_IN_RUN(v) bits |= lanes_within(load(squares + v), limit) << v;
    return bits;
}

/* Of `count` runs at once, which hides the latency of each one's sum. */
INLINE void measure_runs(fr_runs runs, ptrdiff_t first, int count, const double *restrict query,
                         double *restrict squares, double *restrict masses, vec *least)
{
    vec sums[4][FR_RUN / FR_LANES];
    ptrdiff_t starts[4];
    UNROLLED for (int r = 0; r < count; r++) {
        starts[r] = runs.starts[first + r];
        EACH_IN_RUN(v) sums[r][v / FR_LANES] = splat(0);
    }
    for (ptrdiff_t j = 0; j < runs.n_dims; j++)
        UNROLLED for (int r = 0; r < count; r++)
            EACH_IN_RUN(v) {
                vec offset = load(runs.coordinates + j * runs.ld + starts[r] + v) - query[j];
                sums[r][v / FR_LANES] = multiply_add(offset, offset, sums[r][v / FR_LANES]);
            }
    UNROLLED for (int r = 0; r < count; r++)
        EACH_IN_RUN(v) {
            ptrdiff_t at = (first + r) * FR_RUN + v;
            if (masses) store(masses + at, load(runs.masses + starts[r] + v));
            store(squares + at, sums[r][v / FR_LANES]);
            *least = lesser(*least, sums[r][v / FR_LANES]);
        }
}

INLINE double distances_in(ptrdiff_t n_dims, fr_runs runs, const double *query, double *squares,
                           double *masses)
{
    enum { AT_ONCE = FR_LANES / 2 };
    vec least = splat(INFINITY);
    ptrdiff_t run = 0;
    runs.n_dims = n_dims;
    for (; run + AT_ONCE <= runs.count; run += AT_ONCE)
        measure_runs(runs, run, AT_ONCE, query, squares, masses, &least);
    for (; run < runs.count; run++) measure_runs(runs, run, 1, query, squares, masses, &least);
    return least_lane(least);
}

/* Loops over a few dimensions are unrolled. */
#define BY_DIMENSIONS(function, n_dims, ...) \
    (n_dims == 2   ? function(2, __VA_ARGS__) \
     : n_dims == 3 ? function(3, __VA_ARGS__) \
                   : function(n_dims, __VA_ARGS__))

static double distances(const fr_runs *runs, const double *query, double *squares, double *masses)
{
    return BY_DIMENSIONS(distances_in, runs->n_dims, *runs, query, squares, masses);
}

/* Copies the values of a run whose bits are set, and counts them. It may write a whole run. */
INLINE ptrdiff_t copy_chosen(unsigned bits, const void *from, void *to)
{
#if FR_LANES == 8 && defined(__AVX512F__)
    vec values = load(from);
    store(to, _mm512_mask_compress_pd(values, bits, values));
    return __builtin_popcount(bits & 255);
#else
    ptrdiff_t count = 0;
    UNROLLED for (int i = 0; i < FR_RUN; i++) {
        __builtin_memmove((double *)to + count, (const double *)from + i, sizeof(double));
        count += bits >> i & 1;
    }
    return count;
#endif
}

/* A mask of the n items' run from i. */
INLINE unsigned existing(ptrdiff_t i, ptrdiff_t n)
{
    return __builtin_expect(n - i >= FR_RUN, 1) ? (1u << FR_RUN) - 1 : (1u << (n - i)) - 1;
}

/* Rounded as the distances to the points are, so that they bound those exactly. */
INLINE void sort_boxes_in(ptrdiff_t n_dims, fr_boxes *given, const double *restrict query,
                          double low, double high)
{
    fr_boxes boxes = *given;
    vec mass = splat(0);
    boxes.n_inner = boxes.n_shell = 0;
    for (ptrdiff_t run = 0; run < boxes.count; run += FR_RUN) {
        unsigned inner = 0, touched = 0, present = existing(run, boxes.count);
        EACH_IN_RUN(v) {
            const double *lows = boxes.bounds + run + v;
            vec near = splat(0), far = near;
            for (ptrdiff_t j = 0; j < n_dims; j++, lows += boxes.ld) {
                vec below = load(lows) - query[j];
                vec above = query[j] - load(lows + n_dims * boxes.ld);
                vec gap = greater(greater(below, above), splat(0)), reach = lesser(below, above);
                near = multiply_add(gap, gap, near);
                far = multiply_add(reach, reach, far);
            }
            if (high < 0) store(boxes.near + run + v, near), store(boxes.far + run + v, far);
            if (present != (1u << FR_RUN) - 1)
                far = choose(lane_numbers() + (run + v) < boxes.count, far,
                             splat(INFINITY));
            mass += keep_where(far <= low, load(boxes.masses + run + v));
            inner |= lanes_within(far, low) << v, touched |= lanes_within(near, high) << v;
        }
        boxes.n_inner += copy_chosen(inner, boxes.starts + run, boxes.inner + boxes.n_inner);
        boxes.n_shell += copy_chosen(touched & ~inner & present, boxes.starts + run,
                                     boxes.shell + boxes.n_shell);
    }
    given->n_inner = boxes.n_inner, given->n_shell = boxes.n_shell, given->inner_mass = lane_sum(mass);
}

static void sort_boxes(fr_boxes *boxes, const double *query, double low, double high)
{
    BY_DIMENSIONS(sort_boxes_in, boxes->n_dims, boxes, query, low, high);
}

/* Adds a vector to the running mass, largest and next of a bracket. */
INLINE void add_to_bracket(vec square, vec masses, double limit, vec *mass, vec *largest, vec *next)
{
#if FR_LANES == 8 && defined(__AVX512F__)
    __mmask8 within = lanes_within(square, limit);
    *mass = _mm512_mask_add_pd(*mass, within, *mass, masses);
    *largest = _mm512_mask_max_pd(*largest, within, *largest, square);
    *next = _mm512_mask_min_pd(*next, ~within, *next, square);
#else
    ivec within = square <= limit;
    *mass += keep_where(within, masses);
    *largest = greater(keep_where(within, square), *largest);
    *next = lesser(choose(within, splat(INFINITY), square), *next);
#endif
}

static fr_bracket bracket(const double *squares, const double *masses, ptrdiff_t n, double limit)
{
    vec mass[2] = {{0}}, largest[2] = {{0}}, next[2] = {splat(INFINITY), splat(INFINITY)};
    ptrdiff_t i = 0;
    for (; i + 2 * FR_LANES <= n; i += 2 * FR_LANES)
        UNROLLED for (int half = 0; half < 2; half++)
            add_to_bracket(load(squares + i + half * FR_LANES), load(masses + i + half * FR_LANES),
                           limit, mass + half, largest + half, next + half);
    UNROLLED for (int half = 0; half < 2; half++, i += FR_LANES) {
        vec square = choose(lane_numbers() < n - i, load(squares + i), splat(INFINITY));
        add_to_bracket(square, load(masses + i), limit, mass + half, largest + half, next + half);
    }
    return (fr_bracket){lane_sum(mass[0] + mass[1]), greatest_lane(greater(largest[0], largest[1])),
                        least_lane(lesser(next[0], next[1]))};
}

INLINE ptrdiff_t sift_rows(fr_sieve sieve, const double *from, ptrdiff_t ld, const int64_t *starts,
                           ptrdiff_t n_rows, double *to, ptrdiff_t to_ld)
{
    ptrdiff_t count = 0;
    for (ptrdiff_t run = 0, i = 0; i < sieve.n; run++, i += FR_RUN) {
        unsigned bits = run_within(sieve.squares + i, sieve.high) & existing(i, sieve.n);
        ptrdiff_t passed = 0;
        bits &= ~run_within(sieve.squares + i, sieve.low);
        if ((n_rows != 2 || FR_LANES < 8) && !bits) continue;
        for (ptrdiff_t row = 0; row < n_rows; row++)
            passed = copy_chosen(bits, from + row * ld + (starts ? starts[run] : i),
                                 to + row * to_ld + count);
        count += passed;
    }
    return count;
}

static ptrdiff_t sift(fr_sieve sieve, const double *from, ptrdiff_t ld, const int64_t *starts,
                      ptrdiff_t n_rows, double *to, ptrdiff_t to_ld)
{
    if (n_rows == 2 && !starts) return sift_rows(sieve, from, ld, NULL, 2, to, to_ld);
    return sift_rows(sieve, from, ld, starts, n_rows, to, to_ld);
}

static ptrdiff_t runs_within(const fr_runs *runs, const double *squares, double limit,
                             int64_t *starts)
{
    ptrdiff_t count = 0, n = runs->count;
    const int64_t *given = runs->starts;
    for (ptrdiff_t run = 0; run < n; run++) {
        starts[count] = given[run];
        count += run_within(squares + run * FR_RUN, limit) != 0;
    }
    return count;
}
