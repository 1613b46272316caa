#ifndef FR_READ_VECTOR_H
#define FR_READ_VECTOR_H

#include "vector.h"

/* FR_LANES of the user's floats or doubles, each of `size` bytes. */
INLINE vec read_vector(const char *from, ptrdiff_t size)
{
    typedef float floats VECTOR_OF(float, FR_LANES);
    if (size == 8) return *(const vec *)from;
    /* GCC would convert the two halves apart. */
#if FR_LANES == 8 && defined(__AVX512F__)
    return _mm512_cvtps_pd(*(const floats *)from);
#elif FR_LANES == 4 && defined(__AVX__)
    return _mm256_cvtps_pd(*(const floats *)from);
#else
    return __builtin_convertvector(*(const floats *)from, vec);
#endif
}

#endif
