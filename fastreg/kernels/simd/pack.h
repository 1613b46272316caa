/* Copies rows of any type and layout into a block. */
#include <string.h>

#include "vector.h"

enum { ROW_GROUP = 8 }; /* fills a whole cache line of each column */

#define EACH_DTYPE(CASE) \
    CASE(FR_FLOAT64, double) CASE(FR_FLOAT32, float) \
    CASE(FR_INT8, int8_t) CASE(FR_INT16, int16_t) CASE(FR_INT32, int32_t) CASE(FR_INT64, int64_t) \
    CASE(FR_UINT8, uint8_t) CASE(FR_UINT16, uint16_t) CASE(FR_UINT32, uint32_t) \
    CASE(FR_UINT64, uint64_t)

INLINE double read_one(const char *from, fr_dtype dtype)
{
    switch (dtype) {
#define CASE(tag, type) case tag: { type value; memcpy(&value, from, sizeof value); return value; }
        EACH_DTYPE(CASE)
#undef CASE
    }
    __builtin_unreachable();
}

INLINE pair read_two(const char *from, fr_dtype dtype, ptrdiff_t size)
{
    if (dtype == FR_FLOAT64) return *(const pair *)from;
#if defined(__x86_64__)
    /* Compilers convert the two one at a time. */
    if (dtype == FR_FLOAT32) return _mm_cvtps_pd(_mm_castsi128_ps(_mm_loadu_si64(from)));
#endif
    return (pair){read_one(from, dtype), read_one(from + size, dtype)};
}

/* Transposes ROW_GROUP contiguous rows, two columns at a time. */
INLINE void pack_row_group(const char *const *row, ptrdiff_t width, const double *shift,
                           double *block, ptrdiff_t ld, fr_dtype dtype, ptrdiff_t size,
                           const char *ahead)
{
    for (ptrdiff_t next = 0; next < width; next += 2) {
        if (ahead)
            UNROLLED for (int line = 0; line < 2 * ROW_GROUP * size; line += 64)
                __builtin_prefetch(ahead + next * ROW_GROUP * size + line, 0, 3);
        ptrdiff_t j = smaller(next, width - 2);
        vec left_shift = splat(shift[j]), right_shift = splat(shift[j + 1]);
        UNROLLED for (int r = 0; r < ROW_GROUP; r += FR_LANES) {
            pair even_rows[FR_LANES / 2], odd_rows[FR_LANES / 2];
            UNROLLED for (int part = 0; part < FR_LANES / 2; part++) {
                even_rows[part] = read_two(row[r + 2 * part] + j * size, dtype, size);
                odd_rows[part] = read_two(row[r + 2 * part + 1] + j * size, dtype, size);
            }
            vec a = join(even_rows), b = join(odd_rows);
            store(block + j * ld + r, evens(a, b) - left_shift);
            store(block + (j + 1) * ld + r, odds(a, b) - right_shift);
        }
    }
}

/* Meanwhile fetches as many consecutive rows from `ahead`: a burst of requests would stall. */
INLINE void gather(const char *column, ptrdiff_t stride, fr_dtype dtype, const int64_t *rows,
                   ptrdiff_t n_rows, double origin, double *restrict to, uintptr_t ahead)
{
    ptrdiff_t r = 0;
    for (; r + FR_LANES <= n_rows; r += FR_LANES) {
        pair parts[FR_LANES / 2];
        if (ahead) __builtin_prefetch((const char *)(ahead + r * stride), 0, 3);
        UNROLLED for (int part = 0; part < FR_LANES / 2; part++)
            parts[part] = (pair){read_one(column + rows[r + 2 * part] * stride, dtype),
                                 read_one(column + rows[r + 2 * part + 1] * stride, dtype)};
        store(to + r, join(parts) - splat(origin));
    }
    for (; r < n_rows; r++) to[r] = read_one(column + rows[r] * stride, dtype) - origin;
}

INLINE void pack_as(fr_matrix matrix, ptrdiff_t first, const int64_t *rows, ptrdiff_t n_rows,
                    const double *shift, double *restrict block, ptrdiff_t ld,
                    fr_dtype dtype, ptrdiff_t size)
{
    ptrdiff_t done = 0;
    if (matrix.column_stride == size && matrix.width > 1) {
        for (; done + ROW_GROUP <= n_rows; done += ROW_GROUP) {
            const char *row[ROW_GROUP];
            UNROLLED for (int r = 0; r < ROW_GROUP; r++)
                row[r] = matrix.data + (rows ? rows[done + r] : first + done + r) * matrix.row_stride;
            pack_row_group(row, matrix.width, shift, block + done, ld, dtype, size,
                           matrix.read_ahead ? row[0] + matrix.read_ahead : NULL);
        }
        if (done == n_rows) return;
    }
    for (ptrdiff_t j = 0; j < matrix.width; j++) {
        const char *column = matrix.data + j * matrix.column_stride;
        double *to = block + j * ld, origin = shift[j];
        uintptr_t ahead = matrix.read_ahead ? (uintptr_t)column + matrix.read_ahead : 0;
        if (rows && matrix.row_stride == size)
            gather(column, size, dtype, rows + done, n_rows - done, origin, to + done, ahead);
        else if (rows)
            gather(column, matrix.row_stride, dtype, rows + done, n_rows - done, origin, to + done,
                   ahead);
        else if (matrix.row_stride == size)
            for (ptrdiff_t r = done; r < n_rows; r++)
                to[r] = read_one(column + (first + r) * size, dtype) - origin;
        else
            for (ptrdiff_t r = done; r < n_rows; r++)
                to[r] = read_one(column + (first + r) * matrix.row_stride, dtype) - origin;
    }
}

static void pack(const fr_matrix *matrix, ptrdiff_t first, const int64_t *rows, ptrdiff_t n_rows,
                 const double *shift, double *block, ptrdiff_t ld)
{
    switch (matrix->dtype) {
#define CASE(tag, type) \
    case tag: pack_as(*matrix, first, rows, n_rows, shift, block, ld, tag, sizeof(type)); break;
        EACH_DTYPE(CASE)
#undef CASE
    }
}
