/* Dot products between the columns of a block, a register tile at a time. */
#ifndef FR_GRAM_H
#define FR_GRAM_H

#include "vector.h"

/* A tile pairs TILE_J columns, streamed from L2, with TILE_I columns that stay in L1. */
enum { TILE_J = FR_REGISTERS >= 32 ? 4 : 3, TILE_I = FR_REGISTERS >= 32 ? 6 : 4 };

/* Columns are taken in bands of about this size, so that the streamed ones stay in L2. */
enum { BAND_BYTES = 256 * 1024 };

INLINE ptrdiff_t band_width(ptrdiff_t n_rows) { return (BAND_BYTES / 8 / n_rows / 12 + 1) * 12; }

INLINE void dot_tile(const double *left, const double *right, ptrdiff_t ld, ptrdiff_t n_rows,
                     double *out, ptrdiff_t ld_out, int height, int breadth)
{
    vec sum[TILE_J][TILE_I] = {{{0}}};
    _Pragma("GCC unroll 2") for (ptrdiff_t r = 0; r < n_rows; r += FR_LANES) {
        vec a[TILE_J];
        UNROLLED for (int j = 0; j < height; j++) a[j] = load(left + j * ld + r);
        UNROLLED for (int i = 0; i < breadth; i++) {
            vec b = load(right + i * ld + r);
            UNROLLED for (int j = 0; j < height; j++) sum[j][i] = add_product(sum[j][i], a[j], b);
        }
    }
    UNROLLED for (int j = 0; j < height; j++)
        UNROLLED for (int i = 0; i < breadth; i += 2)
            *(pair *)(out + j * ld_out + i) += lane_sums(sum[j][i], sum[j][i + 1]);
}

/* Inlined among the others, a tile that fills every register has a sum spilt to memory. */
static __attribute__((noinline)) void full_tile(const double *left, const double *right, ptrdiff_t ld,
                                                ptrdiff_t n_rows, double *out, ptrdiff_t ld_out)
{
    dot_tile(left, right, ld, n_rows, out, ld_out, TILE_J, TILE_I);
}

/* The products of `count` columns with each other, each pair once. */
INLINE void diagonal_tile(const double *columns, ptrdiff_t ld, ptrdiff_t n_rows, double *out,
                          ptrdiff_t ld_out, int count)
{
    vec sum[TILE_I][TILE_I] = {{{0}}};
    for (ptrdiff_t r = 0; r < n_rows; r += FR_LANES) {
        vec a[TILE_I];
        UNROLLED for (int j = 0; j < count; j++) {
            a[j] = load(columns + j * ld + r);
            UNROLLED for (int i = 0; i <= j; i++) sum[j][i] = add_product(sum[j][i], a[j], a[i]);
        }
    }
    UNROLLED for (int j = 0; j < count; j++)
        UNROLLED for (int i = 0; i <= j; i += 2)
            *(pair *)(out + j * ld_out + i) += lane_sums(sum[j][i], sum[j][i + 1]);
}

/* The share of the upcoming memory to request before each tile. */
INLINE ptrdiff_t bytes_per_tile(const fr_upcoming *upcoming, ptrdiff_t width, ptrdiff_t lead,
                                ptrdiff_t tile_area)
{
    return upcoming->bytes / (lead * (2 * width - lead) / 2 / tile_area + 1) + 1;
}

static void gram(const double *block, ptrdiff_t ld, ptrdiff_t n_rows, ptrdiff_t width,
                 ptrdiff_t lead, double *sums, ptrdiff_t ld_sums, fr_upcoming *upcoming)
{
    ptrdiff_t share = bytes_per_tile(upcoming, width, lead, TILE_J * TILE_I);
    ptrdiff_t band = band_width(n_rows);
    for (ptrdiff_t first = 0; first < width; first += band) {
        ptrdiff_t last = smaller(first + band, width);
        for (ptrdiff_t i = 0; i < smaller(last, lead); i += TILE_I) {
            const double *right = block + i * ld;
            ptrdiff_t j = first;
            if (i >= first) {
                fetch(upcoming, share);
                double *corner = sums + i * ld_sums + i;
                if (width - i > 4) diagonal_tile(right, ld, n_rows, corner, ld_sums, TILE_I);
                else if (width - i > 2) diagonal_tile(right, ld, n_rows, corner, ld_sums, 4);
                else diagonal_tile(right, ld, n_rows, corner, ld_sums, 2);
                j = i + TILE_I;
            }
            /* Tiles of two finish the band. Only in the last can an odd column be left. */
            for (; last - j == TILE_J || last - j > TILE_J + 1; j += TILE_J) {
                fetch(upcoming, share);
                double *out = sums + j * ld_sums + i;
                if (lead - i > 2) full_tile(block + j * ld, right, ld, n_rows, out, ld_sums);
                else dot_tile(block + j * ld, right, ld, n_rows, out, ld_sums, TILE_J, 2);
            }
            for (; j < last; j += 2) {
                fetch(upcoming, share);
                dot_tile(block + j * ld, right, ld, n_rows, sums + j * ld_sums + i, ld_sums,
                         2, TILE_I);
            }
        }
    }
}

static void cross(const double *block, ptrdiff_t ld, ptrdiff_t n_rows, ptrdiff_t width,
                  const double *other, ptrdiff_t n_other, double *out, ptrdiff_t ld_out)
{
    for (ptrdiff_t j = 0; j < width; j += TILE_J)
        for (ptrdiff_t i = 0; i < n_other; i += 2)
            dot_tile(block + j * ld, other + i * ld, ld, n_rows, out + j * ld_out + i, ld_out,
                     TILE_J, 2);
}

static void squares(const double *block, ptrdiff_t ld, ptrdiff_t n_rows, ptrdiff_t width,
                    double *out)
{
    for (ptrdiff_t j = 0; j < width; j++) {
        vec sum[2] = {{0}};
        for (ptrdiff_t r = 0; r < n_rows; r += 2 * FR_LANES)
            UNROLLED for (int half = 0; half < 2; half++) {
                vec cell = load(block + j * ld + r + half * FR_LANES);
                sum[half] = multiply_add(cell, cell, sum[half]);
            }
        pair total = lane_sums(sum[0], sum[1]);
        out[j] += total[0] + total[1];
    }
}

#endif
