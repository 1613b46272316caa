/* Running sums of powers along one column, and the fits that they give, a query in each lane. */

/* Of the weight that was summed. The rounding of a product is about 1e-14 of that. */
#define SMALLEST_PIVOT 3e-5

enum { MOST_ADDED_SINGLY = 12, MOST_TERMS = 3, MOST_PRODUCTS = 2 * MOST_TERMS - 1 };

static void add_powers(const fr_sweep *sweep, ptrdiff_t start, ptrdiff_t stop, int damping,
                       fr_power_sums *sums)
{
    /* Several vectors at once hide the latency of each one's chain of products. */
    enum { CHAINS = 4 };
    const int n_powers = sweep->n_powers;
    vec of_w[FR_MOST_POWERS], of_y[FR_MOST_POWERS], size = splat(0);
    for (int k = 0; k < n_powers; k++) of_w[k] = of_y[k] = splat(0);
    for (ptrdiff_t first = start; first < stop; first += CHAINS * FR_LANES) {
        vec t[CHAINS], term[CHAINS], target[CHAINS];
        UNROLLED for (int c = 0; c < CHAINS; c++) {
            ptrdiff_t i = smaller(first + c * FR_LANES, stop);
            ivec present = lane_numbers() < stop - i;
            t[c] = keep_where(present, (load(sweep->x + i) - sweep->centre) * sweep->scale);
            term[c] = keep_where(present, load(sweep->w + i));
            if (damping) term[c] *= vec_exp(t[c] * t[c] * (-0.5 * damping));
            target[c] = load(sweep->y + i);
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
    for (int k = 0; k < n_powers; k++)
        *(pair *)(sums->powers + 2 * k) += lane_sums(of_w[k], of_y[k]);
    sums->magnitude += lane_sum(size);
}

/* Point i, if it lies before `stop`, with a power in each pair of lanes. */
INLINE void add_point(const fr_sweep *sweep, ptrdiff_t i, ptrdiff_t stop, int n_vectors, vec *sums,
                      double *size)
{
    ivec lanes = lane_numbers(), present = (ivec){0} - (i < stop);
    vec step = keep_where(present, (splat(sweep->x[i]) - sweep->centre) * sweep->scale);
    vec term = keep_where(present, splat(sweep->w[i]));
    term *= choose((lanes & 1) != 0, splat(sweep->y[i]), splat(1));
    *size += fabs(term[1]);
    UNROLLED for (int bit = 2; bit < FR_LANES; bit *= 2) {
        term *= choose((lanes & bit) != 0, step, splat(1));
        step *= step;
    }
    UNROLLED for (int v = 0; v < n_vectors; v++, term *= step) sums[v] += term;
}

INLINE void advance_by(fr_sweep *sweep, const ptrdiff_t *ends, int afresh, double *sides,
                       int n_vectors)
{
    enum { MOST_VECTORS = 2 * FR_MOST_POWERS / FR_LANES };
    vec sums[MOST_VECTORS], before[MOST_VECTORS];
    double size = 0;
    UNROLLED for (int v = 0; v < n_vectors; v++) before[v] = splat(0);
    UNROLLED for (int which = 0; which < 3; which++) {
        fr_power_sums *kept = sweep->sums + which;
        ptrdiff_t i = afresh ? ends[which - (which > 0)] : sweep->ends[which], stop = ends[which];
        sweep->ends[which] = stop;
        if (afresh) {
            UNROLLED for (int v = 0; v < n_vectors; v++)
                store(kept->powers + v * FR_LANES, before[v]);
            kept->magnitude = size;
        }
        if (stop - i > MOST_ADDED_SINGLY) add_powers(sweep, i, stop, 0, kept), i = stop;
        size = kept->magnitude;
        UNROLLED for (int v = 0; v < n_vectors; v++) sums[v] = load(kept->powers + v * FR_LANES);
        /* An edge moves by a few points at random, and two cost less than a wrong guess. */
        do {
            add_point(sweep, i++, stop, n_vectors, sums, &size);
            if (which != 1) add_point(sweep, i++, stop, n_vectors, sums, &size);
        } while (i < stop);
        kept->magnitude = size;
        UNROLLED for (int v = 0; v < n_vectors; v++) {
            store(kept->powers + v * FR_LANES, sums[v]);
            if (which)
                store(sides + (which - 1) * 2 * FR_MOST_POWERS + v * FR_LANES, sums[v] - before[v]);
            before[v] = sums[v];
        }
    }
}

static void advance(fr_sweep *sweep, const ptrdiff_t *ends, int afresh, double *sides)
{
    if (sweep->n_powers <= 12) advance_by(sweep, ends, afresh, sides, 24 / FR_LANES);
    else if (sweep->n_powers <= 16) advance_by(sweep, ends, afresh, sides, 32 / FR_LANES);
    else advance_by(sweep, ends, afresh, sides, 48 / FR_LANES);
}

/* The coefficients in t of (1 - (at_zero + slope t)^inner)^outer. */
INLINE void compact_kernel(int inner, int outer, vec at_zero, vec slope, vec *coefs)
{
    vec factor[4] = {splat(-1)};
    UNROLLED for (int n = 1; n <= inner; n++)
        UNROLLED for (int k = n; k >= 0; k--) {
            factor[k] *= at_zero;
            if (k) factor[k] = multiply_add(factor[k - 1], slope, factor[k]);
        }
    factor[0] += 1;
    coefs[0] = splat(1);
    UNROLLED for (int n = 0; n < outer; n++)
        UNROLLED for (int k = (n + 1) * inner; k >= 0; k--) {
            vec sum = splat(0);
            UNROLLED for (int j = 0; j <= inner; j++)
                if (0 <= k - j && k - j <= n * inner)
                    sum = multiply_add(coefs[k - j], factor[j], sum);
            coefs[k] = sum;
        }
}

/* Those of exp(-damping (at_zero + slope t)² / 2), over the sums' own exp(-damping t² / 2). */
INLINE void gaussian_kernel(int damping, vec at_zero, vec slope, vec *coefs)
{
    vec linear = -(double)damping * at_zero * slope;
    vec curvature = (1 - slope * slope) * (double)damping;
    coefs[0] = vec_exp(-0.5 * damping * at_zero * at_zero);
    coefs[1] = linear * coefs[0];
    for (int k = 2; k < FR_GAUSSIAN_TERMS; k++)
        coefs[k] = multiply_add(linear, coefs[k - 1], curvature * coefs[k - 2]) * (1.0 / k);
}

/* Adds one side's sums of K w t^j and K w y t^j. */
INLINE void add_side(const fr_batch *batch, ptrdiff_t slot, int side, const vec *coefs, int n_coefs,
                     int n_products, vec *of_w, vec *of_y)
{
    for (int k = 0; k < n_coefs + n_products - 1; k++) {
        pair even[FR_LANES / 2], odd[FR_LANES / 2];
        UNROLLED for (int part = 0; part < FR_LANES / 2; part++) {
            even[part] = *(const pair *)(batch->sides[slot + 2 * part][side] + 2 * k);
            odd[part] = *(const pair *)(batch->sides[slot + 2 * part + 1][side] + 2 * k);
        }
        vec w = evens(join(even), join(odd)), y = odds(join(even), join(odd));
        UNROLLED for (int j = 0; j < n_products; j++) {
            if (k < j || k - j >= n_coefs) continue;
            of_w[j] = multiply_add(coefs[k - j], w, of_w[j]);
            if (2 * j < n_products) of_y[j] = multiply_add(coefs[k - j], y, of_y[j]);
        }
    }
}

static void add_any_side(const fr_batch *batch, ptrdiff_t slot, int side, const vec *coefs,
                         int n_coefs, int n_products, vec *of_w, vec *of_y)
{
    if (n_products == 1) add_side(batch, slot, side, coefs, n_coefs, 1, of_w, of_y);
    else if (n_products == 3) add_side(batch, slot, side, coefs, n_coefs, 3, of_w, of_y);
    else add_side(batch, slot, side, coefs, n_coefs, 5, of_w, of_y);
}

/* Of the tricube's square, and of the other kernels and theirs. */
static void any_compact_kernel(int inner, int outer, vec at_zero, vec slope, vec *coefs)
{
    if (inner == 3) compact_kernel(3, 6, at_zero, slope, coefs);
    else if (inner == 1 && outer == 1) compact_kernel(1, 1, at_zero, slope, coefs);
    else if (inner == 1) compact_kernel(1, 2, at_zero, slope, coefs);
    else if (outer == 1) compact_kernel(2, 1, at_zero, slope, coefs);
    else if (outer == 2) compact_kernel(2, 2, at_zero, slope, coefs);
    else if (outer == 4) compact_kernel(2, 4, at_zero, slope, coefs);
    else coefs[0] = splat(1);
}

/* Of the kernel to this power. Only the default, the tricube itself, is worth its own code. */
INLINE void kernel_products(const fr_batch *batch, ptrdiff_t slot, fr_shape shape, int power,
                            vec at_zero, vec slope, int n_products, vec *of_w, vec *of_y)
{
    vec coefs[FR_GAUSSIAN_TERMS];
    UNROLLED for (int j = 0; j < n_products; j++) of_w[j] = of_y[j] = splat(0);
    if (!shape.inner) {
        gaussian_kernel(power, at_zero, slope, coefs);
        add_any_side(batch, slot, power - 1, coefs, FR_GAUSSIAN_TERMS, n_products, of_w, of_y);
        return;
    }
    for (int side = 0; side < 2; side++) {
        double sign = 2 * side - 1;
        int outer = power * shape.outer;
        if (shape.inner == 3 && power == 1) {
            compact_kernel(3, 3, sign * at_zero, sign * slope, coefs);
            add_side(batch, slot, side, coefs, 10, n_products, of_w, of_y);
        } else {
            any_compact_kernel(shape.inner, outer, sign * at_zero, sign * slope, coefs);
            add_any_side(batch, slot, side, coefs, shape.inner * outer + 1, n_products, of_w, of_y);
        }
    }
}

INLINE void solve_lanes(fr_batch *batch, ptrdiff_t slot, fr_shape shape, int m, int with_variance)
{
    vec gap = load(batch->gaps + slot), scale = load(batch->scales + slot);
    vec slope = 1 / (load(batch->radii + slot) * scale), t = -gap * scale, at_zero = -t * slope;
    vec weight = load(batch->weights + slot), value = splat(0), leverage = value, variance = value;
    vec of_w[MOST_PRODUCTS], of_y[MOST_PRODUCTS], lower[MOST_TERMS][MOST_TERMS];
    vec terms[MOST_TERMS] = {splat(1), t, t * t}, pivots[MOST_TERMS], solution[MOST_TERMS];
    ivec sound = weight > 1e-275;
    kernel_products(batch, slot, shape, 1, at_zero, slope, 2 * m - 1, of_w, of_y);
    /* L D L', with the inverses of D in `pivots`. */
    UNROLLED for (int j = 0; j < m; j++) {
        vec row[MOST_TERMS];
        solution[j] = terms[j];
        UNROLLED for (int i = 0; i <= j; i++) {
            row[i] = of_w[i + j];
            UNROLLED for (int k = 0; k < i; k++) row[i] -= row[k] * lower[i][k];
            if (i < j) lower[j][i] = row[i] * pivots[i], solution[j] -= lower[j][i] * solution[i];
        }
        sound &= row[j] > SMALLEST_PIVOT * weight;
        pivots[j] = 1 / row[j];
    }
    UNROLLED for (int j = m - 1; j >= 0; j--) {
        solution[j] *= pivots[j];
        UNROLLED for (int i = j + 1; i < m; i++) solution[j] -= lower[i][j] * solution[i];
        value += solution[j] * of_y[j];
        leverage += solution[j] * terms[j];
    }
    if (with_variance) {
        vec size = splat(0);
        kernel_products(batch, slot, shape, 2, at_zero, slope, 2 * m - 1, of_w, of_y);
        UNROLLED for (int j = 0; j < m; j++) {
            size += solution[j] * weight * solution[j];
            UNROLLED for (int i = 0; i < m; i++)
                variance += solution[i] * of_w[i + j] * solution[j];
        }
        sound &= variance > 0.1 * SMALLEST_PIVOT * size;
    }
    store(batch->values + slot, choose(sound, value, splat(NAN)));
    store(batch->leverages + slot, leverage);
    store(batch->variances + slot, variance);
}

static void solve(fr_batch *batch, ptrdiff_t count, fr_shape shape, int degree, int with_variance)
{
    for (ptrdiff_t slot = 0; slot < count; slot += FR_LANES) {
        if (degree == 0) solve_lanes(batch, slot, shape, 1, with_variance);
        else if (degree == 1) solve_lanes(batch, slot, shape, 2, with_variance);
        else solve_lanes(batch, slot, shape, 3, with_variance);
    }
}
