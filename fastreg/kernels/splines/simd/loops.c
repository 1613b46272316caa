#include "splines.h"

#include "../basis/simd/locate.h"

typedef double quad VECTOR_OF(double, 4);

#if FR_LANES > 2 && defined(__FMA__)
#define SCALE_ADD(a, factor, b) _mm256_fmadd_pd(a, _mm256_set1_pd(factor), b)
#else
#define SCALE_ADD(a, factor, b) ((a) * (factor) + (b))
#endif

static void evaluate(const fr_pieces *given, const double *x, const double *roots,
                     ptrdiff_t n_rows, fr_band band)
{
    fr_pieces pieces = *given;
    quad *values = (quad *)band.values;
    for (ptrdiff_t r = 0; r < n_rows; r += FR_ROW_STEP) locate(&pieces, x + r, band.first + r);
    for (ptrdiff_t r = 0; r < n_rows; r++) {
        int64_t i = band.first[r];
        double u = (x[r] - pieces.origins[i]) * pieces.scales[i];
        const quad *coefs = (const quad *)pieces.coefs + 4 * i;
        values[r] = SCALE_ADD(SCALE_ADD(SCALE_ADD(coefs[3], u, coefs[2]), u, coefs[1]), u, coefs[0]);
        band.first[r] = pieces.first[i];
    }
    for (ptrdiff_t r = 0; roots && r < n_rows; r++) {
        values[r] *= roots[r];
        if (roots[r] == 0) values[r] = (quad){0};
    }
}

static void cross_bands(fr_band band, fr_band other, ptrdiff_t n_rows, double *table,
                        ptrdiff_t stride)
{
    for (ptrdiff_t r = 0; r < n_rows; r++) {
        quad *sums = (quad *)table + band.first[r] * stride + other.first[r];
        quad values = ((const quad *)band.values)[r];
        UNROLLED for (int j = 0; j < 4; j++)
            sums[j] = SCALE_ADD(values, other.values[4 * r + j], sums[j]);
    }
}

static void cross_block(fr_band band, const double *block, ptrdiff_t ld, ptrdiff_t width,
                        ptrdiff_t n_rows, double *table, ptrdiff_t stride)
{
    for (ptrdiff_t r = 0; r < n_rows; r++) {
        quad *sums = (quad *)table + band.first[r] * stride;
        quad values = ((const quad *)band.values)[r];
        for (ptrdiff_t j = 0; j < width; j++)
            sums[j] = SCALE_ADD(values, block[j * ld + r], sums[j]);
    }
}

FR_DEFINE_LOOPS(fr_splines_loops) = {
    .evaluate = evaluate,
    .cross_bands = cross_bands,
    .cross_block = cross_block,
};
