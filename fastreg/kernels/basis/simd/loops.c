#include "basis.h"

#include "../losses/simd/elementary.h"
#include "locate.h"

#define EACH_VECTOR(r, n_rows) \
    for (ptrdiff_t run = 0; run < (n_rows); run += FR_ROW_STEP) \
        UNROLLED for (ptrdiff_t r = run; r < run + FR_ROW_STEP; r += FR_LANES)

static void powers(const fr_step *steps, ptrdiff_t n_terms, ptrdiff_t n_parents,
                   const double *inputs, ptrdiff_t n_rows, const double *shift, double *out,
                   ptrdiff_t ld)
{
    for (ptrdiff_t t = 0; t < n_terms; t++) {
        fr_step step = steps[t];
        const double *left = step.left < 0 ? inputs : out + step.left * ld;
        const double *right = step.right < 0 ? inputs : out + step.right * ld;
        const double *x = inputs + step.column * ld;
        double *term = out + t * ld, origin = t < n_parents ? 0 : shift[t];
        if (step.column) {
            EACH_VECTOR(r, n_rows) {
                vec u = (load(x + r) - step.centre) * step.scale;
                store(term + r,
                      multiply_add(u, load(left + r), -step.carry * load(right + r)) - origin);
            }
        } else {
            EACH_VECTOR(r, n_rows) store(term + r, load(left + r) * load(right + r) - origin);
        }
    }
    for (ptrdiff_t t = 0; t < n_parents; t++) {
        double *term = out + t * ld, origin = shift[t];
        if (origin != 0) EACH_VECTOR(r, n_rows) store(term + r, load(term + r) - origin);
    }
}

INLINE void add_pieces_of(fr_pieces pieces, ptrdiff_t order, ptrdiff_t n_local, const double *x,
                          ptrdiff_t n_rows, double *out, ptrdiff_t ld)
{
    int64_t found[FR_ROW_STEP];
    for (ptrdiff_t run = 0; run < n_rows; run += FR_ROW_STEP) {
        locate(&pieces, x + run, found);
        for (ptrdiff_t r = run; r < run + FR_ROW_STEP; r++) {
            int64_t i = found[r - run];
            double u = (x[r] - pieces.origins[i]) * pieces.scales[i];
            const double *coefs = pieces.coefs + i * order * n_local;
            double *local = out + pieces.first[i] * ld + r;
            for (ptrdiff_t j = 0; j < n_local; j++) {
                double value = coefs[(order - 1) * n_local + j];
                for (ptrdiff_t p = order - 2; p >= 0; p--)
                    value = value * u + coefs[p * n_local + j];
                local[j * ld] += value;
            }
        }
    }
}

static void add_pieces(const fr_pieces *pieces, const double *x, ptrdiff_t n_rows, double *out,
                       ptrdiff_t ld)
{
    if (pieces->order == 4 && pieces->n_local == 1)
        add_pieces_of(*pieces, 4, 1, x, n_rows, out, ld);
    else if (pieces->order == 4 && pieces->n_local == 4)
        add_pieces_of(*pieces, 4, 4, x, n_rows, out, ld);
    else
        add_pieces_of(*pieces, pieces->order, pieces->n_local, x, n_rows, out, ld);
}

static void bumps(const double *centres, const double *scales, ptrdiff_t n_terms,
                  ptrdiff_t n_inputs, const double *x, ptrdiff_t n_rows, const double *shift,
                  double *out, ptrdiff_t ld)
{
    for (ptrdiff_t t = 0; t < n_terms; t++, centres += n_inputs, scales += n_inputs) {
        for (ptrdiff_t r = 0; r < n_rows; r += FR_LANES) {
            vec square = {0};
            for (ptrdiff_t j = 0; j < n_inputs; j++) {
                vec gap = (load(x + j * ld + r) - centres[j]) * scales[j];
                square = multiply_add(gap, gap, square);
            }
            /* Cutting the tail spares the products subnormal numbers; infinity turns to NaN. */
            vec bump = keep_where(square < 200, vec_exp(-clamp(square, 0, 200))) + 0 * square;
            store(out + t * ld + r, bump - shift[t]);
        }
    }
}

enum { WIDEST_TILE = FR_REGISTERS >= 32 ? 6 : 3 };

INLINE void product_tile(const double *block, ptrdiff_t ld, ptrdiff_t n_rows, const int64_t *left,
                         const int64_t *right, int breadth, vec *sums, ptrdiff_t ld_sums)
{
    vec sum[WIDEST_TILE][FR_LEFT_STEP] = {{{0}}};
    const double *lefts[FR_LEFT_STEP], *rights[WIDEST_TILE];
    UNROLLED for (int l = 0; l < FR_LEFT_STEP; l++) lefts[l] = block + left[l] * ld;
    UNROLLED for (int r = 0; r < breadth; r++) rights[r] = block + right[r] * ld;
    for (ptrdiff_t i = 0; i < n_rows; i += FR_LANES) {
        vec b[WIDEST_TILE];
        UNROLLED for (int r = 0; r < breadth; r++) b[r] = load(rights[r] + i);
        UNROLLED for (int l = 0; l < FR_LEFT_STEP; l++) {
            vec a = load(lefts[l] + i);
            UNROLLED for (int r = 0; r < breadth; r++) sum[r][l] = add_product(sum[r][l], a, b[r]);
        }
    }
    UNROLLED for (int r = 0; r < breadth; r++)
        UNROLLED for (int l = 0; l < FR_LEFT_STEP; l++) sums[r * ld_sums + l] += sum[r][l];
}

static void add_products(const double *block, ptrdiff_t ld, ptrdiff_t n_rows, const int64_t *left,
                         ptrdiff_t n_left, const int64_t *right, ptrdiff_t n_right, double *sums,
                         fr_upcoming *upcoming, ptrdiff_t share)
{
    /* Tiles of equal breadth, since a narrow last one would wait on its loads. */
    ptrdiff_t n_tiles = (n_right + WIDEST_TILE - 1) / WIDEST_TILE;
    ptrdiff_t breadth = (n_right + n_tiles - 1) / n_tiles;
    for (ptrdiff_t l = 0; l < n_left; l += FR_LEFT_STEP)
        for (ptrdiff_t r = 0; r < n_right; r += breadth) {
            vec *to = (vec *)sums + r * n_left + l;
            fetch(upcoming, share);
            switch (smaller(breadth, n_right - r)) {
#define CASE(size) \
    case size: \
        product_tile(block, ld, n_rows, left + l, right + r, smaller(size, WIDEST_TILE), to, \
                     n_left); \
        break;
                CASE(1) CASE(2) CASE(3) CASE(4) CASE(5) CASE(6)
#undef CASE
            }
        }
}

static void nearest(const double *centres, ptrdiff_t n_centres, ptrdiff_t n_inputs, const double *x,
                    ptrdiff_t ld, int64_t *found)
{
    enum { VECTORS = FR_ROW_STEP / FR_LANES };
    vec least[VECTORS], best[VECTORS] = {{0}};
    UNROLLED for (int v = 0; v < VECTORS; v++) least[v] = splat(INFINITY);
    for (ptrdiff_t t = 0; t < n_centres; t++, centres += n_inputs) {
        vec square[VECTORS] = {{0}};
        for (ptrdiff_t j = 0; j < n_inputs; j++)
            UNROLLED for (int v = 0; v < VECTORS; v++) {
                vec gap = load(x + j * ld + v * FR_LANES) - centres[j];
                square[v] = multiply_add(gap, gap, square[v]);
            }
        /* On a lattice, rounding would otherwise decide which of two centres is nearer. */
        UNROLLED for (int v = 0; v < VECTORS; v++) {
            ivec nearer = square[v] * (1 + 1e-7) < least[v];
            least[v] = choose(nearer, square[v], least[v]);
            best[v] = choose(nearer, splat(t), best[v]);
        }
    }
    for (int r = 0; r < FR_ROW_STEP; r++) found[r] = (int64_t)best[r / FR_LANES][r % FR_LANES];
}

static int widen(const double *x, const double *roots, ptrdiff_t n_rows, double *range)
{
    vec low = splat(range[0]), high = splat(range[1]), spoilt = {0};
    for (ptrdiff_t r = 0; r < n_rows; r += FR_LANES) {
        vec value = load(x + r);
        ivec used = load(roots + r) != 0;
        low = choose(used & (value < low), value, low);
        high = choose(used & (value > high), value, high);
        spoilt += keep_where(used, 0 * value);
    }
    for (int lane = 0; lane < FR_LANES; lane++) {
        range[0] = low[lane] < range[0] ? low[lane] : range[0];
        range[1] = high[lane] > range[1] ? high[lane] : range[1];
    }
    return lane_sum(spoilt) == 0;
}

/* Cells widen as the root of the distance from low, since most skewed columns lean that way. The
 * odd offset keeps round numbers off their edges, where rounding would decide. */
static void count(const double *x, const double *roots, ptrdiff_t n_rows, double low, double high,
                  ptrdiff_t n_cells, double *cells)
{
    double scale = 1 / (high - low), last = n_cells - 1;
    int32_t found[FR_ROW_STEP];
    for (ptrdiff_t run = 0; run < n_rows; run += FR_ROW_STEP, x += FR_ROW_STEP) {
#pragma omp simd
        for (int r = 0; r < FR_ROW_STEP; r++) {
            double place = sqrt(fabs(x[r] - low) * scale) * last + M_1_PI;
            int inside = (x[r] >= low) & (x[r] <= high) & (roots[run + r] > 0) & (place < n_cells);
            found[r] = (int32_t)(inside ? place : -1);
        }
        for (int r = 0; r < FR_ROW_STEP; r++) {
            if (found[r] < 0) continue;
            double *cell = cells + 4 * found[r], value = x[r];
            cell[0] += roots[run + r] * roots[run + r];
            cell[1] = cell[1] < value ? cell[1] : value;
            cell[2] = cell[2] > value ? cell[2] : value;
        }
    }
}

FR_DEFINE_LOOPS(fr_basis_loops) = {
    .powers = powers,
    .add_pieces = add_pieces,
    .bumps = bumps,
    .nearest = nearest,
    .add_products = add_products,
    .widen = widen,
    .count = count,
};
