/* Single-precision products of many columns with a few vectors. They only decide which columns
 * deserve an exact look. */
#include "lasso.h"
#include "vector.h"

typedef float fvec VECTOR_OF(float, 2 * FR_LANES);

enum { SINGLES = 2 * FR_LANES, STRIP = 2 * SINGLES, BAND = 256, SCREEN_ROWS = 16, MOST_SCREENED = 6 };

INLINE fvec load_singles(const float *from) { return *(const fvec *)from; }

INLINE double float_at(const char *row, ptrdiff_t j, fr_dtype dtype)
{
    return dtype == FR_FLOAT64 ? ((const double *)row)[j] : ((const float *)row)[j];
}

INLINE fvec multiply_add_singles(fvec a, fvec b, fvec c)
{
#if FR_LANES == 8 && defined(__AVX512F__)
    return _mm512_fmadd_ps(a, b, c);
#elif FR_LANES == 4 && defined(__FMA__)
    return _mm256_fmadd_ps(a, b, c);
#elif FR_LANES == 2 && defined(__aarch64__)
    return vfmaq_f32(c, a, b);
#else
    return a * b + c;
#endif
}

INLINE void measure_rows_as(const fr_matrix *matrix, const fr_screen *job, const double *shift,
                            double *restrict sums, double *restrict squares, fr_dtype dtype)
{
    enum { HEIGHT = 8 };
    for (ptrdiff_t i = 0; i < job->n_padded; i += HEIGHT) {
        const char *row[HEIGHT];
        double weight[HEIGHT];
        UNROLLED for (int r = 0; r < HEIGHT; r++) {
            row[r] = matrix->data + job->rows[i + r] * matrix->row_stride;
            weight[r] = job->roots[i + r] * job->roots[i + r];
        }
        ptrdiff_t width = matrix->width;
        _Pragma("omp simd") for (ptrdiff_t j = 0; j < width; j++) {
            double sum = 0, square = 0;
            UNROLLED for (int r = 0; r < HEIGHT; r++) {
                double value = float_at(row[r], j, dtype) - shift[j];
                sum += weight[r] * value;
                square += weight[r] * value * value;
            }
            sums[j] += sum, squares[j] += square;
        }
    }
}

static void measure_rows(const fr_matrix *matrix, const fr_screen *job, const double *shift,
                         double *sums, double *squares)
{
    if (matrix->dtype == FR_FLOAT64) measure_rows_as(matrix, job, shift, sums, squares, FR_FLOAT64);
    else measure_rows_as(matrix, job, shift, sums, squares, FR_FLOAT32);
}

INLINE void screen_strip(const float *tile, const float *vectors, ptrdiff_t ld_vectors,
                         float *sums, ptrdiff_t ld_sums, int count)
{
    fvec sum[MOST_SCREENED][2] = {{{0}}};
    _Pragma("GCC unroll 2") for (int r = 0; r < SCREEN_ROWS; r++) {
        fvec left = load_singles(tile + r * STRIP), right = load_singles(tile + r * STRIP + SINGLES);
        UNROLLED for (int t = 0; t < count; t++) {
            fvec factor = vectors[t * ld_vectors + r] - (fvec){0};
            sum[t][0] = multiply_add_singles(left, factor, sum[t][0]);
            sum[t][1] = multiply_add_singles(right, factor, sum[t][1]);
        }
    }
    UNROLLED for (int t = 0; t < count; t++)
        UNROLLED for (int half = 0; half < 2; half++)
            *(fvec *)(sums + t * ld_sums + half * SINGLES) += sum[t][half];
}

INLINE void narrow_strip(const char *const *row, ptrdiff_t first, ptrdiff_t width,
                         const double *shift, const double *scale, const double *roots,
                         float *restrict tile, fr_dtype dtype, ptrdiff_t size)
{
    for (int r = 0; r < SCREEN_ROWS; r++) {
        const char *from = row[r] + first * size;
        _Pragma("omp simd") for (ptrdiff_t j = 0; j < width; j++) {
            double value = float_at(from, j, dtype);
            tile[r * STRIP + j] = (float)((value - shift[first + j]) * scale[first + j] * roots[r]);
        }
    }
}

INLINE void screen_rows_as(const fr_matrix *matrix, const fr_screen *job, const double *shift,
                           const double *scale, float *out, fr_dtype dtype, ptrdiff_t size)
{
    float tile[SCREEN_ROWS * STRIP] __attribute__((aligned(64))) = {0};
    ptrdiff_t ld = job->n_padded, ld_out = job->ld_out;
    for (ptrdiff_t band = 0; band < matrix->width; band += BAND) {
        ptrdiff_t end = smaller(band + BAND, matrix->width);
        for (ptrdiff_t i = 0; i < ld; i += SCREEN_ROWS) {
            const char *row[SCREEN_ROWS], *next[SCREEN_ROWS];
            int is_last = i + SCREEN_ROWS == ld;
            for (int r = 0; r < SCREEN_ROWS; r++) {
                row[r] = matrix->data + job->rows[i + r] * matrix->row_stride;
                next[r] = matrix->data + is_last * BAND * size
                          + job->rows[is_last ? r : i + SCREEN_ROWS + r] * matrix->row_stride;
            }
            for (ptrdiff_t j = band; j < end; j += STRIP) {
                UNROLLED for (int r = 0; r < SCREEN_ROWS; r++)
                    UNROLLED for (int line = 0; line < STRIP * size; line += 64)
                        __builtin_prefetch(next[r] + j * size + line, 0, 2);
                if (j + STRIP <= end)
                    narrow_strip(row, j, STRIP, shift, scale, job->roots + i, tile, dtype, size);
                else
                    narrow_strip(row, j, end - j, shift, scale, job->roots + i, tile, dtype, size);
                for (ptrdiff_t t = 0; t < job->n_vectors; t += MOST_SCREENED) {
                    const float *vectors = job->vectors + t * ld + i;
                    float *sums = out + t * ld_out + j;
                    switch (smaller(job->n_vectors - t, MOST_SCREENED)) {
#define CASE(count) case count: screen_strip(tile, vectors, ld, sums, ld_out, count); break;
                        CASE(1) CASE(2) CASE(3) CASE(4) CASE(5) CASE(6)
#undef CASE
                    }
                }
            }
        }
    }
}

static void screen_rows(const fr_matrix *matrix, const fr_screen *job, const double *shift,
                        const double *scale, float *out)
{
    if (matrix->dtype == FR_FLOAT64) screen_rows_as(matrix, job, shift, scale, out, FR_FLOAT64, 8);
    else screen_rows_as(matrix, job, shift, scale, out, FR_FLOAT32, 4);
}

INLINE void screen_tile(const float *columns, const float *vectors, ptrdiff_t n, float *out,
                        ptrdiff_t ld_out, int count)
{
    typedef float quad VECTOR_OF(float, 4);
    fvec sum[3][FR_SCREEN_COLUMNS] = {{{0}}};
    for (ptrdiff_t i = 0; i < n; i += SINGLES)
        UNROLLED for (int j = 0; j < FR_SCREEN_COLUMNS; j++) {
            fvec cells = load_singles(columns + j * n + i);
            IN_REGISTER(cells);
            UNROLLED for (int t = 0; t < count; t++)
                sum[t][j] = multiply_add_singles(cells, load_singles(vectors + t * n + i), sum[t][j]);
        }
    UNROLLED for (int t = 0; t < count; t++)
        UNROLLED for (int j = 0; j < FR_SCREEN_COLUMNS; j++) {
            fvec s = sum[t][j];
            quad total = {s[0], s[1], s[2], s[3]};
            UNROLLED for (int lane = 4; lane < SINGLES; lane += 4)
                total += (quad){s[lane], s[lane + 1], s[lane + 2], s[lane + 3]};
            out[t * ld_out + j] = (total[0] + total[2]) + (total[1] + total[3]);
        }
}

static void screen_columns(const double *columns, const fr_screen *job, const double *scale,
                           float *restrict scratch, float *out)
{
    ptrdiff_t n = job->n_padded;
    const double *roots = job->roots;
    for (ptrdiff_t j = 0; j < FR_SCREEN_COLUMNS; j++)
        _Pragma("omp simd") for (ptrdiff_t i = 0; i < n; i++)
            scratch[j * n + i] = (float)(columns[j * n + i] * scale[j] * roots[i]);
    ptrdiff_t t = 0;
    for (; t + 3 <= job->n_vectors; t += 3)
        screen_tile(scratch, job->vectors + t * n, n, out + t * job->ld_out, job->ld_out, 3);
    for (; t < job->n_vectors; t++)
        screen_tile(scratch, job->vectors + t * n, n, out + t * job->ld_out, job->ld_out, 1);
}
