/* Compiled once per instruction set. */
#include "networks.h"

#include "../losses/simd/elementary.h"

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
    /* Only the absolute error matters in a sum, so tanh may come from the logistic function. */
    double stretch = g == FR_TANH ? 2 : 1;
    vec value = stretch / (1 + vec_exp(clamp(-stretch * z, -80, 80)));
    *slope = value * (stretch - value);
    return value - (stretch - 1);
}

INLINE void activate_as(fr_activation g, const double *roots, ptrdiff_t ld, ptrdiff_t n_rows,
                        ptrdiff_t width, double *units, double *slopes)
{
    for (ptrdiff_t r = 0; r < n_rows; r += 2 * FR_LANES) {
        vec root[2], inverse[2];
        UNROLLED for (int v = 0; v < 2; v++) {
            root[v] = load(roots + r + v * FR_LANES);
            inverse[v] = keep_where(root[v] > 0, 1 / root[v]);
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

FR_DEFINE_LOOPS(fr_network_loops) = {.activate = activate, .propagate = propagate};
