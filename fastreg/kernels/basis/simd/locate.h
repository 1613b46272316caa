/* Finds the piece of each point, without branches. */
#ifndef FR_LOCATE_H
#define FR_LOCATE_H

#include "pieces.h"
#include "vector.h"

#define MOST_BREAKS_COUNTED (12 * FR_LANES)

/* Of FR_ROW_STEP points. A NaN lands in piece 0. */
INLINE void locate(const fr_pieces *pieces, const double *x, int64_t *found)
{
    enum { VECTORS = FR_ROW_STEP / FR_LANES };
    const double *breaks = pieces->breaks;
    ptrdiff_t n = pieces->n_breaks;
    if (n <= MOST_BREAKS_COUNTED) {
        ivec counts[VECTORS] = {0};
        for (ptrdiff_t i = 0; i < n; i++) {
            UNROLLED for (int v = 0; v < VECTORS; v++) {
#if FR_LANES == 8 && defined(__AVX512F__)
                __mmask8 past = _mm512_cmp_pd_mask(load(x + 8 * v), splat(breaks[i]), _CMP_GE_OQ);
                __m512i count = (__m512i)counts[v];
                counts[v] = (ivec)_mm512_mask_add_epi64(count, past, count, _mm512_set1_epi64(1));
#else
                counts[v] -= load(x + FR_LANES * v) >= breaks[i];
#endif
            }
        }
        UNROLLED for (int v = 0; v < VECTORS; v++) *(ivec *)(found + FR_LANES * v) = counts[v];
        return;
    }
    for (int r = 0; r < FR_ROW_STEP; r++) found[r] = 0;
    for (; n > 1; n -= n / 2)
        for (int r = 0; r < FR_ROW_STEP; r++)
            found[r] += -(int64_t)(x[r] >= breaks[found[r] + n / 2]) & n / 2;
    for (int r = 0; r < FR_ROW_STEP; r++) found[r] += x[r] >= breaks[found[r]];
}

#endif
