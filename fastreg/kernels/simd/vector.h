/* A vector of FR_LANES doubles, and the few operations that C has no operator for. */
#ifndef FR_VECTOR_H
#define FR_VECTOR_H

#include "kernels.h"

#if defined(__x86_64__)
#include <immintrin.h>
#elif defined(__aarch64__)
#include <arm_neon.h>
#endif

#define INLINE static inline __attribute__((always_inline))
#define UNROLLED _Pragma("GCC unroll 16")

#define VECTOR_OF(type, lanes) \
    __attribute__((vector_size(sizeof(type) * (lanes)), aligned(1), may_alias))
typedef double vec VECTOR_OF(double, FR_LANES);
typedef int64_t ivec VECTOR_OF(int64_t, FR_LANES);
typedef uint64_t uvec VECTOR_OF(uint64_t, FR_LANES);
typedef double pair VECTOR_OF(double, 2);

#if defined(__clang__)
#define SHUFFLE(a, b, ...) __builtin_shufflevector(a, b, __VA_ARGS__)
#else
#define SHUFFLE(a, b, ...) __builtin_shuffle(a, b, (ivec){__VA_ARGS__})
#endif

/* Stops the compiler from folding one load into several instructions, which repeats it. */
#if defined(__x86_64__) && (FR_LANES < 8 || defined(__AVX512F__))
#define IN_REGISTER(value) __asm__("" : "+v"(value))
#else
#define IN_REGISTER(value) (void)0
#endif

INLINE vec load(const double *from) { return *(const vec *)from; }
INLINE void store(double *to, vec value) { *(vec *)to = value; }
INLINE vec splat(double value) { return value - (vec){0}; }
INLINE vec keep_where(ivec mask, vec value) { return (vec)(mask & (ivec)value); }
INLINE vec choose(ivec mask, vec a, vec b) { return (vec)((mask & (ivec)a) | (~mask & (ivec)b)); }
INLINE ptrdiff_t smaller(ptrdiff_t a, ptrdiff_t b) { return a < b ? a : b; }

INLINE ivec lane_numbers(void)
{
    ivec numbers;
    UNROLLED for (int lane = 0; lane < FR_LANES; lane++) numbers[lane] = lane;
    return numbers;
}

/* Where either is NaN, both give b. */
#if FR_LANES == 8 && defined(__AVX512F__)
INLINE vec lesser(vec a, vec b) { return _mm512_min_pd(a, b); }
INLINE vec greater(vec a, vec b) { return _mm512_max_pd(a, b); }
#elif FR_LANES == 4 && defined(__AVX__)
INLINE vec lesser(vec a, vec b) { return _mm256_min_pd(a, b); }
INLINE vec greater(vec a, vec b) { return _mm256_max_pd(a, b); }
#else
INLINE vec lesser(vec a, vec b) { return choose(a < b, a, b); }
INLINE vec greater(vec a, vec b) { return choose(a > b, a, b); }
#endif

/* a * b + c, rounded once where the processor can. */
INLINE vec multiply_add(vec a, vec b, vec c)
{
#if FR_LANES == 8 && defined(__AVX512F__)
    return _mm512_fmadd_pd(a, b, c);
#elif FR_LANES == 4 && defined(__FMA__)
    return _mm256_fmadd_pd(a, b, c);
#elif FR_LANES == 2 && defined(__aarch64__)
    return vfmaq_f64(c, a, b);
#elif defined(__FMA__)
    for (int lane = 0; lane < FR_LANES; lane++) c[lane] = __builtin_fma(a[lane], b[lane], c[lane]);
    return c;
#else
    return a * b + c;
#endif
}

/* sum + a * b, in place. Left alone, compilers shuffle and reload a tile that fills every register. */
INLINE vec add_product(vec sum, vec a, vec b)
{
#if defined(__x86_64__) && defined(__FMA__) && (FR_LANES < 8 || defined(__AVX512F__))
    __asm__("vfmadd231pd %2, %1, %0" : "+v"(sum) : "v"(a), "v"(b));
    return sum;
#else
    return multiply_add(a, b, sum);
#endif
}

/* Lanes 0, 2, ... (or 1, 3, ...) of a and b, interleaved. */
#if FR_LANES == 2
INLINE vec evens(vec a, vec b) { return SHUFFLE(a, b, 0, 2); }
INLINE vec odds(vec a, vec b) { return SHUFFLE(a, b, 1, 3); }
INLINE vec join(const pair *parts) { return parts[0]; }
#elif FR_LANES == 4
INLINE vec evens(vec a, vec b) { return SHUFFLE(a, b, 0, 4, 2, 6); }
INLINE vec odds(vec a, vec b) { return SHUFFLE(a, b, 1, 5, 3, 7); }
INLINE vec join(const pair *parts) { return _mm256_set_m128d(parts[1], parts[0]); }
#else
INLINE vec evens(vec a, vec b) { return SHUFFLE(a, b, 0, 8, 2, 10, 4, 12, 6, 14); }
INLINE vec odds(vec a, vec b) { return SHUFFLE(a, b, 1, 9, 3, 11, 5, 13, 7, 15); }
INLINE vec join(const pair *parts)
{
#if defined(__AVX512F__)
    return _mm512_insertf64x4(_mm512_castpd256_pd512(_mm256_set_m128d(parts[1], parts[0])),
                              _mm256_set_m128d(parts[3], parts[2]), 1);
#else
    return load((const double *)parts);
#endif
}
#endif

/* The sum of a's lanes, and the sum of b's. */
INLINE pair lane_sums(vec a, vec b)
{
    vec v = evens(a, b) + odds(a, b);
    pair total = {v[0], v[1]};
    UNROLLED for (int lane = 2; lane < FR_LANES; lane += 2) total += (pair){v[lane], v[lane + 1]};
    return total;
}

INLINE double lane_sum(vec v) { return lane_sums(v, v)[0]; }

INLINE double greatest_lane(vec v)
{
    UNROLLED for (int step = FR_LANES / 2; step; step /= 2) {
        vec other;
        UNROLLED for (int lane = 0; lane < FR_LANES; lane++) other[lane] = v[lane ^ step];
        v = greater(v, other);
    }
    return v[0];
}

INLINE double least_lane(vec v) { return -greatest_lane(-v); }

/* Requests about `bytes` more of the upcoming memory. */
INLINE void fetch(fr_upcoming *upcoming, ptrdiff_t bytes)
{
    while (bytes > 0 && upcoming->n_spans) {
        fr_span *span = upcoming->spans;
        ptrdiff_t wanted = smaller(bytes, span->bytes), done = 0;
        for (; done < wanted; done += 64) __builtin_prefetch(span->start + done, 0, 2);
        bytes -= wanted;
        span->start += done;
        span->bytes -= done;
        if (span->bytes <= 0) upcoming->spans++, upcoming->n_spans--;
    }
}

#endif
