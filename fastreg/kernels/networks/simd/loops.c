/* Compiled once per instruction set. */
#include "networks.h"

#include "../losses/simd/elementary.h"

/* 1 / (1 + 2^t), to about 1e-15 of 1. The [5/5] Padé form of 2^r shares that one division. */
INLINE vec logistic_of_exponent(vec t)
{
    const double a = M_LN2, b = a * a;
    t = clamp(t, -120, 120);
    vec biased = t + (ROUNDER + 1023), r = t - (biased - (ROUNDER + 1023)), square = r * r;
    vec even = multiply_add(square, splat(b * b / 1008), splat(b / 9));
    vec odd = multiply_add(square, splat(a * b * b / 30240), splat(a * b / 72));
    even = multiply_add(square, even, splat(1));
    odd = multiply_add(square, odd, splat(a / 2));
    vec above = multiply_add(r, odd, even), below = multiply_add(-r, odd, even);
    return below / multiply_add((vec)((uvec)biased << 52), above, below);
}

/* What the argument of `activation` must first be multiplied by. */
INLINE double stretch_of(fr_activation g)
{
    return g == FR_TANH ? -2 * M_LOG2E : g == FR_SIGMOID ? -M_LOG2E : 1;
}

INLINE vec activation(fr_activation g, vec z, vec *slope)
{
    if (g == FR_RELU) {
        *slope = keep_where(z > 0, splat(1));
        return clamp(z, 0, INFINITY);
    }
    if (g == FR_SOFTPLUS) {
        vec tail = vec_exp(-magnitude(z));
        *slope = choose(z > 0, splat(1), tail) / (1 + tail);
        return clamp(z, 0, INFINITY) + vec_log1p(tail);
    }
    vec value = logistic_of_exponent(z);
    if (g == FR_SIGMOID) {
        *slope = multiply_add(-value, value, value);
        return value;
    }
    /* Only the absolute error matters in a sum, so tanh may come from the logistic function. */
    value = multiply_add(value, splat(2), splat(-1));
    *slope = multiply_add(-value, value, splat(1));
    return value;
}

INLINE void activate_as(fr_activation g, const double *roots, ptrdiff_t ld, ptrdiff_t n_rows,
                        ptrdiff_t width, double *units, double *slopes)
{
    for (ptrdiff_t r = 0; r < n_rows; r += 2 * FR_LANES) {
        vec root[2], inverse[2];
        UNROLLED for (int v = 0; v < 2; v++) {
            root[v] = load(roots + r + v * FR_LANES);
            inverse[v] = keep_where(root[v] > 0, stretch_of(g) / root[v]);
        }
        for (ptrdiff_t at = r; at < width * ld; at += ld) {
            vec z[2] = {load(units + at), load(units + at + FR_LANES)}, slope;
            UNROLLED for (int v = 0; v < 2; v++) {
                store(units + at + v * FR_LANES, root[v] * activation(g, z[v] * inverse[v], &slope));
                store(slopes + at + v * FR_LANES, slope);
            }
        }
    }
}

static void activate(fr_activation g, const double *roots, ptrdiff_t ld, ptrdiff_t n_rows,
                     ptrdiff_t width, double *units, double *slopes)
{
    switch (g) {
    case FR_TANH: activate_as(FR_TANH, roots, ld, n_rows, width, units, slopes); break;
    case FR_SIGMOID: activate_as(FR_SIGMOID, roots, ld, n_rows, width, units, slopes); break;
    case FR_SOFTPLUS: activate_as(FR_SOFTPLUS, roots, ld, n_rows, width, units, slopes); break;
    case FR_RELU: activate_as(FR_RELU, roots, ld, n_rows, width, units, slopes); break;
    }
}

static void propagate(const double *residuals, ptrdiff_t n_targets, const double *coef,
                      ptrdiff_t ld_coef, ptrdiff_t ld, ptrdiff_t n_rows, ptrdiff_t width,
                      double *slopes)
{
    for (ptrdiff_t r = 0; r < n_rows; r += FR_LANES) {
        vec first = load(residuals + r);
        for (ptrdiff_t k = 0; k < width; k++) {
            vec sum = first * coef[k];
            for (ptrdiff_t t = 1; t < n_targets; t++)
                sum = multiply_add(load(residuals + t * ld + r), splat(coef[t * ld_coef + k]), sum);
            store(slopes + k * ld + r, sum * load(slopes + k * ld + r));
        }
    }
}

static void gather(const fr_entry *entries, ptrdiff_t count, const double *weights, ptrdiff_t width,
                   double *row, ptrdiff_t ld)
{
    for (ptrdiff_t k = 0; k < width; k += FR_LANES) {
        vec sum = {0};
        for (const fr_entry *entry = entries; entry < entries + count; entry++)
            sum = multiply_add(load(weights + entry->column * width + k), splat(entry->value), sum);
        UNROLLED for (int lane = 0; lane < FR_LANES; lane++) row[(k + lane) * ld] += sum[lane];
    }
}

static void scatter(const fr_entry *entries, ptrdiff_t count, double *sums, ptrdiff_t width,
                    const double *row, ptrdiff_t ld)
{
    for (ptrdiff_t k = 0; k < width; k += FR_LANES) {
        vec part = {0};
        UNROLLED for (int lane = 0; lane < FR_LANES; lane++) part[lane] = row[(k + lane) * ld];
        for (const fr_entry *entry = entries; entry < entries + count; entry++) {
            double *sum = sums + entry->column * width + k;
            store(sum, multiply_add(part, splat(entry->value), load(sum)));
        }
    }
}

FR_DEFINE_LOOPS(fr_network_loops) = {
    .activate = activate, .propagate = propagate, .gather = gather, .scatter = scatter,
};
