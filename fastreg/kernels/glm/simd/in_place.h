/* `predict` and `project` for whole rows of the user's floats or doubles, which need no packing.
 * A row's last vector ends with the row, and leaves out the values that it repeats. */
#include "glm.h"
#include "read_vector.h"

enum { ROWS_AT_ONCE = FR_REGISTERS >= 32 ? 8 : 4, VECTORS_PER_FETCH = 8 };

INLINE ivec fresh_lanes(ptrdiff_t width)
{
    return lane_numbers() >= FR_LANES - 1 - (width - 1) % FR_LANES;
}

INLINE ptrdiff_t bytes_per_fetch(ptrdiff_t bytes, ptrdiff_t n_rows, ptrdiff_t width)
{
    return bytes / (n_rows / ROWS_AT_ONCE * ((width - 1) / (VECTORS_PER_FETCH * FR_LANES) + 1));
}

INLINE vec centred(const char *row, ptrdiff_t j, vec origin, ptrdiff_t size)
{
    return read_vector(row + j * size, size) - origin;
}

INLINE void predict_rows_as(fr_rows rows, ptrdiff_t n_rows, const double *shift,
                            const double *coef, double *out, fr_upcoming *upcoming,
                            ptrdiff_t bytes, ptrdiff_t size)
{
    ptrdiff_t last = rows.width - FR_LANES, share = bytes_per_fetch(bytes, n_rows, rows.width);
    vec last_coef = keep_where(fresh_lanes(rows.width), load(coef + last));
    for (ptrdiff_t r = 0; r < n_rows; r += ROWS_AT_ONCE) {
        vec sum[ROWS_AT_ONCE];
        UNROLLED for (int k = 0; k < ROWS_AT_ONCE; k++)
            sum[k] = centred(rows.starts[r + k], last, load(shift + last), size) * last_coef;
        for (ptrdiff_t j = 0; j < last; j += FR_LANES) {
            if (j % (VECTORS_PER_FETCH * FR_LANES) == 0) fetch(upcoming, share);
            vec origin = load(shift + j), factor = load(coef + j);
            UNROLLED for (int k = 0; k < ROWS_AT_ONCE; k++)
                sum[k] = multiply_add(centred(rows.starts[r + k], j, origin, size), factor, sum[k]);
        }
        UNROLLED for (int k = 0; k < ROWS_AT_ONCE; k += 2)
            *(pair *)(out + r + k) = lane_sums(sum[k], sum[k + 1]) + coef[-1];
    }
}

INLINE vec combination(const char *const *group, ptrdiff_t j, vec origin, const vec *factors,
                       ptrdiff_t size)
{
    vec sum[2] = {{0}};
    UNROLLED for (int k = 0; k < ROWS_AT_ONCE; k++)
        sum[k % 2] = multiply_add(centred(group[k], j, origin, size), factors[k], sum[k % 2]);
    return sum[0] + sum[1];
}

INLINE void project_rows_as(fr_rows rows, ptrdiff_t n_rows, const double *shift,
                            const double *vector, double *out, fr_upcoming *upcoming,
                            ptrdiff_t bytes, ptrdiff_t size)
{
    ptrdiff_t last = rows.width - FR_LANES, share = bytes_per_fetch(bytes, n_rows, rows.width);
    vec tail = {0}, constant = {0};
    for (ptrdiff_t r = 0; r < n_rows; r += ROWS_AT_ONCE) {
        vec factors[ROWS_AT_ONCE];
        const char *group[ROWS_AT_ONCE];
        UNROLLED for (int k = 0; k < ROWS_AT_ONCE; k++)
            factors[k] = splat(vector[r + k]), group[k] = rows.starts[r + k];
        for (ptrdiff_t j = 0; j < last; j += FR_LANES) {
            if (j % (VECTORS_PER_FETCH * FR_LANES) == 0) fetch(upcoming, share);
            store(out + j, load(out + j) + combination(group, j, load(shift + j), factors, size));
        }
        tail += combination(group, last, load(shift + last), factors, size);
    }
    store(out + last, load(out + last) + keep_where(fresh_lanes(rows.width), tail));
    for (ptrdiff_t r = 0; r < n_rows; r += FR_LANES) constant += load(vector + r);
    out[-1] += lane_sum(constant);
}

static void predict_rows(const fr_rows *rows, ptrdiff_t n_rows, const double *shift,
                         const double *coef, double *out, fr_upcoming *upcoming, ptrdiff_t bytes)
{
    if (rows->dtype == FR_FLOAT64)
        predict_rows_as(*rows, n_rows, shift + 1, coef + 1, out, upcoming, bytes, 8);
    else predict_rows_as(*rows, n_rows, shift + 1, coef + 1, out, upcoming, bytes, 4);
}

static void project_rows(const fr_rows *rows, ptrdiff_t n_rows, const double *shift,
                         const double *vector, double *out, fr_upcoming *upcoming, ptrdiff_t bytes)
{
    if (rows->dtype == FR_FLOAT64)
        project_rows_as(*rows, n_rows, shift + 1, vector, out + 1, upcoming, bytes, 8);
    else project_rows_as(*rows, n_rows, shift + 1, vector, out + 1, upcoming, bytes, 4);
}
