/* Loads and stores of the first `count` lanes, which touch no memory beyond them. */
#ifndef FR_PARTIAL_H
#define FR_PARTIAL_H

#include "vector.h"

INLINE vec load_some(const double *from, ptrdiff_t count, double filler)
{
    if (count == FR_LANES) return load(from);
#if FR_LANES == 8 && defined(__AVX512F__)
    return _mm512_mask_loadu_pd(splat(filler), (1 << count) - 1, from);
#else
    vec values = splat(filler);
    UNROLLED for (int lane = 0; lane < FR_LANES - 1; lane++)
        if (lane < count) values[lane] = from[lane];
    return values;
#endif
}

INLINE void store_some(double *to, vec values, ptrdiff_t count)
{
    if (count == FR_LANES) store(to, values);
    else for (ptrdiff_t lane = 0; lane < count; lane++) to[lane] = values[lane];
}

#endif
