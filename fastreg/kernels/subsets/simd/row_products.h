/* A few vectors times a wide row-major matrix, straight from the user's memory. */
#include "vector.h"

enum { TILE_ROWS = FR_REGISTERS >= 32 ? 8 : 4, TILE_VECTORS = 3, AHEAD_BYTES = 768 };

INLINE vec read_lanes(const char *from, ptrdiff_t size)
{
    typedef float floats VECTOR_OF(float, FR_LANES);
    return size == 8 ? *(const vec *)from : __builtin_convertvector(*(const floats *)from, vec);
}

typedef struct {
    const double *shift, *vectors;
    double *out;
    ptrdiff_t ld_vectors, n_vectors, ld_out;
} product_job;

/* Holds `height` rows of `width` vectors from column j; its first `skipped` lanes count as zero. */
INLINE void add_tile(const char *const *rows, product_job job, ptrdiff_t j, ptrdiff_t skipped,
                     ptrdiff_t size, int height, int width)
{
    vec cells[TILE_ROWS][TILE_VECTORS];
    UNROLLED for (int r = 0; r < height; r++)
        UNROLLED for (int v = 0; v < width; v++) {
            const char *from = rows[r] + (j + v * FR_LANES) * size;
            __builtin_prefetch(from + AHEAD_BYTES);
            cells[r][v] = read_lanes(from, size) - load(job.shift + j + v * FR_LANES);
            for (int lane = 0; lane < skipped; lane++) cells[r][v][lane] = 0;
        }
    for (ptrdiff_t t = 0; t < job.n_vectors; t++) {
        double *out = job.out + t * job.ld_out + j;
        vec sum[TILE_VECTORS];
        UNROLLED for (int v = 0; v < width; v++) sum[v] = load(out + v * FR_LANES);
        UNROLLED for (int r = 0; r < height; r++) {
            vec factor = splat(job.vectors[t * job.ld_vectors + r]);
            UNROLLED for (int v = 0; v < width; v++) sum[v] = add_product(sum[v], cells[r][v], factor);
        }
        UNROLLED for (int v = 0; v < width; v++) store(out + v * FR_LANES, sum[v]);
    }
}

INLINE void add_strip(const fr_matrix *matrix, const int64_t *numbers, product_job job,
                      ptrdiff_t size, int height)
{
    const char *rows[TILE_ROWS];
    ptrdiff_t j = 0, width = matrix->width;
    UNROLLED for (int r = 0; r < height; r++) rows[r] = matrix->data + numbers[r] * matrix->row_stride;
    for (; j + TILE_VECTORS * FR_LANES <= width; j += TILE_VECTORS * FR_LANES)
        add_tile(rows, job, j, 0, size, height, TILE_VECTORS);
    for (; j < width; j += FR_LANES) {
        ptrdiff_t start = smaller(j, width - FR_LANES);
        add_tile(rows, job, start, j - start, size, height, 1);
    }
}

static void add_row_products(const fr_matrix *matrix, const int64_t *rows, ptrdiff_t n_rows,
                             const double *shift, const double *vectors, ptrdiff_t n_vectors,
                             double *out, ptrdiff_t ld_out)
{
    int is_double = matrix->dtype == FR_FLOAT64;
    for (ptrdiff_t i = 0; i < n_rows;) {
        product_job job = {shift, vectors + i, out, n_rows, n_vectors, ld_out};
        int is_full = i + TILE_ROWS <= n_rows;
        if (is_full && is_double) add_strip(matrix, rows + i, job, 8, TILE_ROWS);
        else if (is_full) add_strip(matrix, rows + i, job, 4, TILE_ROWS);
        else if (is_double) add_strip(matrix, rows + i, job, 8, 1);
        else add_strip(matrix, rows + i, job, 4, 1);
        i += is_full ? TILE_ROWS : 1;
    }
}
