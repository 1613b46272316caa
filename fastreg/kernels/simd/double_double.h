/* Scalar arithmetic on unevaluated sums high + low, good to about 32 digits (Dekker, 1971).
 * It relies on every operation being rounded as written: compile with -ffp-contract=off. */
#ifndef FR_DOUBLE_DOUBLE_H
#define FR_DOUBLE_DOUBLE_H

#include <math.h>

#if defined(__FMA__) || defined(__aarch64__)
#define FR_HAS_FMA 1
#else
#define FR_HAS_FMA 0
#endif

typedef struct {
    double high, low;
} dd;

static inline dd dd_of(double high, double low) { return (dd){high, low}; }
static inline dd dd_negative(dd a) { return (dd){-a.high, -a.low}; }

static inline dd dd_exact_sum(double a, double b)
{
    double sum = a + b, b_part = sum - a;
    return (dd){sum, (a - (sum - b_part)) + (b - b_part)};
}

static inline dd dd_exact_product(double a, double b)
{
    double product = a * b;
#if FR_HAS_FMA
    return (dd){product, __builtin_fma(a, b, -product)};
#else
    const double splitter = 134217729.0; /* 2^27 + 1 */
    double a_top = a * splitter - (a * splitter - a), a_rest = a - a_top;
    double b_top = b * splitter - (b * splitter - b), b_rest = b - b_top;
    return (dd){product,
                (a_top * b_top - product) + a_top * b_rest + a_rest * b_top + a_rest * b_rest};
#endif
}

static inline dd dd_add(dd a, dd b)
{
    dd sum = dd_exact_sum(a.high, b.high);
    double low = sum.low + (a.low + b.low), high = sum.high + low;
    return (dd){high, low - (high - sum.high)};
}

static inline dd dd_multiply(dd a, dd b)
{
    dd product = dd_exact_product(a.high, b.high);
    product.low += a.high * b.low + a.low * b.high;
    return product;
}

static inline dd dd_divide(dd a, dd b)
{
    double quotient = a.high / b.high;
    dd rest = dd_add(a, dd_multiply(b, dd_of(-quotient, 0)));
    return dd_exact_sum(quotient, rest.high / b.high);
}

static inline dd dd_sqrt(dd a)
{
    double root = sqrt(a.high);
    dd rest = dd_add(a, dd_exact_product(-root, root));
    return dd_exact_sum(root, rest.high / (2 * root));
}

/* (*high, *low) += value */
static inline void dd_accumulate(double *high, double *low, dd value)
{
    dd sum = dd_add(dd_of(*high, *low), value);
    *high = sum.high;
    *low = sum.low;
}

#endif
