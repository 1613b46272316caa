/* exp, expm1, log, log1p and tanh of a vector, to a few units in the last place, with C's answers
 * for zeros, subnormals, infinities and NaN. Other families include "../losses/simd/elementary.h".
 */
#ifndef FR_ELEMENTARY_H
#define FR_ELEMENTARY_H

#include <float.h>
#include <math.h>

#include "vector.h"

/* log 2 in two parts; the first has 32 bits, so that its products with exponents are exact. */
#define LOG_2_HIGH 0x1.62e42feep-1
#define LOG_2_LOW 0x1.a39ef35793c76p-33
/* Adding this rounds to an integer, and leaves that integer in the low bits. */
#define ROUNDER 0x1.8p52
#define SIGN_BIT INT64_MIN

INLINE vec magnitude(vec x) { return (vec)((ivec)x & ~SIGN_BIT); }

/* x limited to [low, high]. NaN stays NaN. */
INLINE vec clamp(vec x, double low, double high) { return lesser(splat(high), greater(splat(low), x)); }

INLINE int any_lane(ivec mask)
{
    int64_t found = 0;
    UNROLLED for (int lane = 0; lane < FR_LANES; lane++) found |= mask[lane];
    return found != 0;
}

/* The polynomial with an even number of coefficients, lowest first, as two independent chains. */
INLINE vec polynomial(vec x, const double *coef, int n)
{
    vec square = x * x, even = splat(coef[n - 2]), odd = splat(coef[n - 1]);
    UNROLLED for (int i = n - 4; i >= 0; i -= 2) {
        even = multiply_add(even, square, splat(coef[i]));
        odd = multiply_add(odd, square, splat(coef[i + 1]));
    }
    return multiply_add(odd, x, even);
}

#define EXP_SERIES_RANGE 0.35

/* exp(x) - 1 - x, for |x| <= EXP_SERIES_RANGE. */
INLINE vec exp_series(vec x)
{
    static const double taylor[] = {
        1. / 2,     1. / 6,      1. / 24,      1. / 120,      1. / 720,       1. / 5040,
        1. / 40320, 1. / 362880, 1. / 3628800, 1. / 39916800, 1. / 479001600, 1. / 6227020800,
    };
    return x * x * polynomial(x, taylor, 12);
}

/* Splits exp(x) into 2^k (1 + the value returned). */
INLINE vec split_exp(vec x, vec *k)
{
    *k = multiply_add(x, splat(M_LOG2E), splat(ROUNDER)) - ROUNDER;
    vec r = multiply_add(*k, splat(-LOG_2_LOW), multiply_add(*k, splat(-LOG_2_HIGH), x));
    return r + exp_series(r);
}

/* For whole k from -1022 to 1023. */
INLINE vec power_of_two(vec k) { return (vec)((uvec)(k + (ROUNDER + 1023)) << 52); }

INLINE vec vec_exp(vec x)
{
    vec k, mantissa = 1 + split_exp(clamp(x, -746, 710), &k);
#if FR_LANES == 8 && defined(__AVX512F__)
    return _mm512_scalef_pd(mantissa, k);
#else
    vec half = (k * 0.5 + ROUNDER) - ROUNDER;
    return mantissa * power_of_two(half) * power_of_two(k - half);
#endif
}

INLINE vec vec_expm1(vec x)
{
    vec k, excess = split_exp(clamp(x, -40, 710), &k);
    vec half_scale = power_of_two(k - 1); /* 2^k itself may overflow */
    return choose(k == 0, excess, 2 * multiply_add(half_scale, excess, half_scale - 0.5));
}

INLINE vec vec_tanh(vec x)
{
    vec k, excess = split_exp(2 * clamp(magnitude(x), 0, 20), &k), scale = power_of_two(k);
    vec grown = multiply_add(scale, excess, scale - 1);
    return (vec)((ivec)(grown / (grown + 2)) | ((ivec)x & SIGN_BIT));
}

/* log(1 + f) + k log 2, for 1 + f between the roots of 1/2 and 2: the series of 2 atanh(s). */
INLINE vec log_series(vec f, vec k)
{
    static const double taylor[] = {
        2. / 3, 2. / 5, 2. / 7, 2. / 9, 2. / 11, 2. / 13, 2. / 15, 2. / 17, 2. / 19, 2. / 21,
    };
    vec s = f / (2 + f), z = s * s, half_square = 0.5 * f * f;
    vec small = multiply_add(s, multiply_add(z, polynomial(z, taylor, 10), half_square),
                             k * LOG_2_LOW);
    return multiply_add(k, splat(LOG_2_HIGH), f - (half_square - small));
}

INLINE vec vec_log(vec x)
{
    ivec subnormal = x < DBL_MIN;
    uvec bits = (uvec)choose(subnormal, x * 0x1p54, x);
    uvec biased = (bits + ((uvec)splat(1) - (uvec)splat(M_SQRT1_2))) >> 52;
    vec mantissa = (vec)(bits - ((biased - 1023) << 52));
    vec k = (vec)(biased | (uvec)splat(ROUNDER)) - (ROUNDER + 1023);
    vec result = log_series(mantissa - 1, k - keep_where(subnormal, splat(54)));
    vec special = choose(x == 0, splat(-INFINITY), choose(x > 0, x, splat(NAN)));
    return choose((x > 0) & (x < INFINITY), result, special);
}

INLINE vec vec_log1p(vec x)
{
    vec sum = 1 + x, lost = x - (sum - 1);
    return vec_log(sum) + keep_where((sum > 0) & (sum < INFINITY), lost / sum);
}

#endif
