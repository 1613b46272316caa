/* Dot products to about 30 digits, in four operations a term.
 *
 * Each running sum starts at an anchor four times larger than it can ever move. The difference
 * between two successive sums is then exact, so a fused multiply-add recovers each rounding error.
 */
#include "double_double.h"
#include "gram.h"

enum { EXTENDED_J = FR_REGISTERS >= 32 ? 2 : 1, EXTENDED_I = 4 };

/* a * b + c, where c nearly cancels the product. */
INLINE vec product_remainder(vec a, vec b, vec c)
{
#if FR_HAS_FMA
    return multiply_add(a, b, c);
#else
    for (int lane = 0; lane < FR_LANES; lane++) {
        dd product = dd_exact_product(a[lane], b[lane]);
        c[lane] = (product.high + c[lane]) + product.low;
    }
    return c;
#endif
}

/* dd_accumulate, on two values that stay in their registers. */
INLINE void add_pairs(pair *high, pair *low, pair value, pair error)
{
    pair sum = *high + value, part = sum - *high;
    pair rest = ((*high - (sum - part)) + (value - part)) + (*low + error), total = sum + rest;
    *high = total, *low = rest - (total - sum);
}

INLINE void extended_tile(const double *left, const double *right, ptrdiff_t ld, ptrdiff_t n_rows,
                          const double *left_bounds, const double *right_bounds,
                          double *high, double *low, ptrdiff_t ld_out, int height, int breadth)
{
    vec sum[EXTENDED_J][EXTENDED_I], error[EXTENDED_J][EXTENDED_I] = {{{0}}};
    UNROLLED for (int j = 0; j < height; j++)
        UNROLLED for (int i = 0; i < breadth; i++) sum[j][i] = splat(left_bounds[j] * right_bounds[i]);
    _Pragma("GCC unroll 2") for (ptrdiff_t r = 0; r < n_rows; r += FR_LANES)
        UNROLLED for (int j = 0; j < height; j++) {
            vec a = load(left + j * ld + r);
            UNROLLED for (int i = 0; i < breadth; i++) {
                vec b = load(right + i * ld + r);
                IN_REGISTER(b);
                vec next = multiply_add(a, b, sum[j][i]);
                error[j][i] += product_remainder(a, b, sum[j][i] - next);
                sum[j][i] = next;
            }
        }
    UNROLLED for (int j = 0; j < height; j++) {
        UNROLLED for (int i = 0; i < breadth; i++) sum[j][i] -= left_bounds[j] * right_bounds[i];
        UNROLLED for (int i = 0; i < breadth; i += 2) {
            /* Exact: the lanes are small multiples of one unit in the anchor's last place. */
            pair sums = lane_sums(sum[j][i], sum[j][i + 1]);
            add_pairs((pair *)(high + j * ld_out + i), (pair *)(low + j * ld_out + i), sums,
                      lane_sums(error[j][i], error[j][i + 1]));
        }
    }
}

static void gram_extended(const double *block, ptrdiff_t ld, ptrdiff_t n_rows, ptrdiff_t width,
                          ptrdiff_t lead, double *high, double *low, ptrdiff_t ld_sums,
                          double *squares_high, double *squares_low, double *bounds,
                          fr_upcoming *upcoming)
{
    for (ptrdiff_t j = 0; j < width + FR_COLUMN_SLACK; j++) bounds[j] = 0;
    squares(block, ld, n_rows, width, bounds);
    for (ptrdiff_t j = 0; j < width; j++) bounds[j] = 2 * sqrt(bounds[j]);

    ptrdiff_t share = bytes_per_tile(upcoming, width, lead, EXTENDED_J * EXTENDED_I);
    ptrdiff_t band = band_width(n_rows);
    for (ptrdiff_t first = 0; first < width; first += band) {
        ptrdiff_t last = smaller(first + band, width);
        for (ptrdiff_t i = 0; i < smaller(last, lead); i += EXTENDED_I)
            for (ptrdiff_t j = i > first ? i : first; j < last; j += EXTENDED_J) {
                fetch(upcoming, share);
#define TILE(breadth) \
    extended_tile(block + j * ld, block + i * ld, ld, n_rows, bounds + j, bounds + i, \
                  high + j * ld_sums + i, low + j * ld_sums + i, ld_sums, EXTENDED_J, breadth)
                if (smaller(lead, j + EXTENDED_J) - i > 2) TILE(EXTENDED_I);
                else TILE(2);
#undef TILE
            }
    }
    for (ptrdiff_t j = lead; j < width; j++) {
        double tile_high[2] = {0}, tile_low[2] = {0};
        extended_tile(block + j * ld, block + j * ld, ld, n_rows, bounds + j, bounds + j,
                      tile_high, tile_low, 0, 1, 2);
        dd_accumulate(squares_high + j, squares_low + j, dd_of(tile_high[0], tile_low[0]));
    }
}
