/* Products with the columns of a CSC matrix. */
#include "lasso.h"
#include "vector.h"

enum { PARTS = FR_SPARSE_VECTORS / FR_LANES };

static void sparse_dots(const fr_sparse *matrix, const int64_t *chosen, ptrdiff_t count,
                        const double *vector, double *restrict out)
{
    const double *values = matrix->values;
    const int32_t *rows = matrix->rows;
    for (ptrdiff_t i = 0; i < count; i++) {
        ptrdiff_t at = matrix->starts[chosen[i]], stop = matrix->starts[chosen[i] + 1];
        pair low = {0}, high = {0};
        for (; at + 4 <= stop; at += 4) {
            low += *(const pair *)(values + at) * (pair){vector[rows[at]], vector[rows[at + 1]]};
            high += *(const pair *)(values + at + 2)
                    * (pair){vector[rows[at + 2]], vector[rows[at + 3]]};
        }
        low += high;
        double total = low[0] + low[1];
        for (; at < stop; at++) total += values[at] * vector[rows[at]];
        out[i] = total;
    }
}

static void subtract_sparse(const fr_sparse *matrix, const int64_t *chosen, const double *factors,
                            ptrdiff_t count, double *restrict total)
{
    const double *values = matrix->values;
    const int32_t *rows = matrix->rows;
    for (ptrdiff_t i = 0; i < count; i++) {
        ptrdiff_t stop = matrix->starts[chosen[i] + 1];
        double factor = factors[i];
        _Pragma("GCC unroll 4") for (ptrdiff_t at = matrix->starts[chosen[i]]; at < stop; at++)
            total[rows[at]] -= factor * values[at];
    }
}

static void screen_sparse(const fr_sparse *matrix, ptrdiff_t count, const double *scale,
                          const double *vectors, ptrdiff_t n_vectors, float *out, ptrdiff_t ld_out)
{
    for (ptrdiff_t j = 0; j < count; j++) {
        vec sum[PARTS] = {{0}};
        for (ptrdiff_t at = matrix->starts[j]; at < matrix->starts[j + 1]; at++) {
            const double *row = vectors + (ptrdiff_t)matrix->rows[at] * FR_SPARSE_VECTORS;
            /* A row that is left out may hold anything. */
            double value = __builtin_isfinite(matrix->values[at]) ? matrix->values[at] : 0;
            UNROLLED for (int part = 0; part < PARTS; part++)
                sum[part] = multiply_add(splat(value), load(row + part * FR_LANES), sum[part]);
        }
        double totals[FR_SPARSE_VECTORS];
        UNROLLED for (int part = 0; part < PARTS; part++)
            store(totals + part * FR_LANES, sum[part] * scale[j]);
        for (ptrdiff_t t = 0; t < n_vectors; t++) out[t * ld_out + j] = (float)totals[t];
    }
}

INLINE vec clamp(vec value, vec low, vec high) { return lesser(greater(value, low), high); }

static void sweep_nets(const fr_sparse *matrix, const double *offsets, double weight,
                       const int64_t *chosen, ptrdiff_t count, fr_nets *nets)
{
    const double *values = matrix->values;
    const int32_t *rows = matrix->rows;
    double *partial = nets->partial, *coefs = nets->coef, damping = 1 / nets->overshoot;
    vec lift[PARTS], moved[PARTS] = {{0}};
    UNROLLED for (int part = 0; part < PARTS; part++) lift[part] = load(nets->lift + part * FR_LANES);
    for (ptrdiff_t i = 0; i < count; i++) {
        ptrdiff_t j = chosen[i], start = matrix->starts[j], stop = matrix->starts[j + 1];
        const double *term = nets->terms + 4 * j;
        double square = nets->norms[j] * nets->norms[j];
        vec slope[PARTS] = {{0}}, step[PARTS];
        for (ptrdiff_t at = start; at < stop; at++)
            UNROLLED for (int part = 0; part < PARTS; part++) {
                vec cell = load(partial + (ptrdiff_t)rows[at] * FR_SPARSE_VECTORS + part * FR_LANES);
                slope[part] = multiply_add(splat(values[at]), cell, slope[part]);
            }
        UNROLLED for (int part = 0; part < PARTS; part++) {
            double *coef = coefs + j * FR_SPARSE_VECTORS + part * FR_LANES;
            vec old = load(coef), l1 = load(nets->l1 + part * FR_LANES) * term[0];
            vec l2 = load(nets->l2 + part * FR_LANES) * term[1];
            vec curvature = (square + l2) * damping, inverse = 1 / curvature;
            vec pull = slope[part] + ((curvature - l2) * old + lift[part] * (weight * offsets[j]));
            vec value = clamp((pull - clamp(pull, -l1, l1)) * inverse, splat(term[2]), splat(term[3]));
            store(coef, value);
            step[part] = old - value;
            lift[part] = multiply_add(step[part], splat(-offsets[j]), lift[part]);
            moved[part] = multiply_add(step[part] * square, step[part], moved[part]);
        }
        for (ptrdiff_t at = start; at < stop; at++) {
            double *row = partial + (ptrdiff_t)rows[at] * FR_SPARSE_VECTORS;
            vec value = splat(values[at]);
            UNROLLED for (int part = 0; part < PARTS; part++, row += FR_LANES)
                store(row, multiply_add(value, step[part], load(row)));
        }
    }
    UNROLLED for (int part = 0; part < PARTS; part++) {
        store(nets->lift + part * FR_LANES, lift[part]);
        store(nets->moved + part * FR_LANES, moved[part]);
    }
}
