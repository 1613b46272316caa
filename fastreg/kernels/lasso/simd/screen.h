/* Single-precision products of many columns with a few vectors. They only decide which columns
 * deserve an exact look. */
#include "lasso.h"
#include "read_vector.h"

typedef float fvec VECTOR_OF(float, 2 * FR_LANES);
typedef int32_t fmask VECTOR_OF(int32_t, 2 * FR_LANES);

enum {
    SINGLES = 2 * FR_LANES,
    STRIP = 2 * SINGLES,
    BAND = 2048,
    BYTES_AHEAD = 512,
    STRIP_ROWS = FR_REGISTERS / 4,
    TILE_VECTORS = FR_REGISTERS / 8,
};

#if FR_LANES == 2
#define EVEN_SINGLES 0, 2, 4, 6
#define ODD_SINGLES 1, 3, 5, 7
#elif FR_LANES == 4
#define EVEN_SINGLES 0, 2, 4, 6, 8, 10, 12, 14
#define ODD_SINGLES 1, 3, 5, 7, 9, 11, 13, 15
#else
#define EVEN_SINGLES 0, 2, 4, 6, 8, 10, 12, 14, 16, 18, 20, 22, 24, 26, 28, 30
#define ODD_SINGLES 1, 3, 5, 7, 9, 11, 13, 15, 17, 19, 21, 23, 25, 27, 29, 31
#endif

/* The sums of neighbouring lanes: a's, then b's. */
INLINE fvec add_neighbours(fvec a, fvec b)
{
#if defined(__clang__)
    return __builtin_shufflevector(a, b, EVEN_SINGLES) + __builtin_shufflevector(a, b, ODD_SINGLES);
#else
    return __builtin_shuffle(a, b, (fmask){EVEN_SINGLES})
           + __builtin_shuffle(a, b, (fmask){ODD_SINGLES});
#endif
}

INLINE fvec narrow(vec low, vec high)
{
#if FR_LANES == 8 && defined(__AVX512F__)
    return _mm512_insertf32x8(_mm512_castps256_ps512(_mm512_cvtpd_ps(low)), _mm512_cvtpd_ps(high), 1);
#elif FR_LANES == 4 && defined(__AVX__)
    return _mm256_set_m128(_mm256_cvtpd_ps(high), _mm256_cvtpd_ps(low));
#else
    fvec both = {0};
    UNROLLED for (int lane = 0; lane < FR_LANES; lane++)
        both[lane] = (float)low[lane], both[FR_LANES + lane] = (float)high[lane];
    return both;
#endif
}

INLINE vec load_floats(const char *row, ptrdiff_t j, fr_dtype dtype)
{
    return dtype == FR_FLOAT64 ? read_vector(row + 8 * j, 8) : read_vector(row + 4 * j, 4);
}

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

/* Narrows STRIP columns of a few rows into registers, and multiplies them by every vector. */
INLINE void screen_strip(const char *const *row, ptrdiff_t first, const double *shift,
                         const double *scale, const double *roots, const float *vectors,
                         const fr_screen *job, float *restrict sums, fr_dtype dtype)
{
    fvec cells[STRIP_ROWS][2];
    UNROLLED for (int half = 0; half < 2; half++) {
        ptrdiff_t j = first + half * SINGLES, k = j + FR_LANES;
        UNROLLED for (int r = 0; r < STRIP_ROWS; r++)
            cells[r][half] = narrow(
                (load_floats(row[r], j, dtype) - load(shift + j)) * load(scale + j) * roots[r],
                (load_floats(row[r], k, dtype) - load(shift + k)) * load(scale + k) * roots[r]);
    }
    ptrdiff_t n_vectors = job->n_vectors, ld = job->n_padded, ld_out = job->ld_out;
    for (ptrdiff_t t = 0; t < n_vectors; t++, vectors += ld, sums += ld_out) {
        fvec left = cells[0][0] * vectors[0], right = cells[0][1] * vectors[0];
        UNROLLED for (int r = 1; r < STRIP_ROWS; r++) {
            fvec factor = vectors[r] - (fvec){0};
            left = multiply_add_singles(cells[r][0], factor, left);
            right = multiply_add_singles(cells[r][1], factor, right);
        }
        *(fvec *)sums += left;
        *(fvec *)(sums + SINGLES) += right;
    }
}

INLINE void screen_rows_as(const fr_matrix *matrix, const fr_screen *job, const double *shift,
                           const double *scale, float *out, fr_dtype dtype, ptrdiff_t size)
{
    ptrdiff_t n = job->n_padded, whole = matrix->width / STRIP * STRIP;
    for (ptrdiff_t band = 0; band < whole; band += BAND)
        for (ptrdiff_t i = 0; i < n; i += STRIP_ROWS) {
            const char *row[STRIP_ROWS];
            for (int r = 0; r < STRIP_ROWS; r++)
                row[r] = matrix->data + job->rows[i + r] * matrix->row_stride;
            for (ptrdiff_t j = band; j < smaller(band + BAND, whole); j += STRIP) {
                UNROLLED for (int r = 0; r < STRIP_ROWS; r++)
                    UNROLLED for (int line = 0; line < STRIP * size; line += 64)
                        __builtin_prefetch(row[r] + j * size + line + BYTES_AHEAD, 0, 3);
                screen_strip(row, j, shift, scale, job->roots + i, job->vectors + i, job, out + j,
                             dtype);
            }
        }

    /* The last few columns go through a padded copy. */
    double cells[STRIP_ROWS][STRIP] = {{0}}, no_shift[STRIP] = {0};
    const char *copied[STRIP_ROWS];
    for (ptrdiff_t i = 0; i < n && whole < matrix->width; i += STRIP_ROWS) {
        for (int r = 0; r < STRIP_ROWS; r++) {
            const char *row = matrix->data + job->rows[i + r] * matrix->row_stride;
            for (ptrdiff_t j = whole; j < matrix->width; j++)
                cells[r][j - whole] = float_at(row, j, dtype) - shift[j];
            copied[r] = (const char *)cells[r];
        }
        screen_strip(copied, 0, no_shift, scale + whole, job->roots + i, job->vectors + i, job,
                     out + whole, FR_FLOAT64);
    }
}

static void screen_rows(const fr_matrix *matrix, const fr_screen *job, const double *shift,
                        const double *scale, float *out)
{
    if (matrix->dtype == FR_FLOAT64) screen_rows_as(matrix, job, shift, scale, out, FR_FLOAT64, 8);
    else screen_rows_as(matrix, job, shift, scale, out, FR_FLOAT32, 4);
}

/* Up to TILE_VECTORS vectors times FR_SCREEN_COLUMNS columns. */
INLINE void screen_tile(const float *columns, const float *vectors, ptrdiff_t count, ptrdiff_t n,
                        float *out, ptrdiff_t ld_out, const fr_span *next, int n_next)
{
    enum { SUMS = TILE_VECTORS * FR_SCREEN_COLUMNS };
    fvec sum[SUMS] = {{0}};
    const float *vector[TILE_VECTORS];
    UNROLLED for (int t = 0; t < TILE_VECTORS; t++) vector[t] = vectors + smaller(t, count - 1) * n;
    for (ptrdiff_t i = 0; i < n; i += SINGLES) {
        for (int s = 0; s < n_next; s++)
            UNROLLED for (ptrdiff_t line = 0; line < SINGLES * 8; line += 64)
                if (8 * i + line < next[s].bytes)
                    __builtin_prefetch(next[s].start + 8 * i + line, 0, 2);
        fvec factor[TILE_VECTORS];
        UNROLLED for (int t = 0; t < TILE_VECTORS; t++) factor[t] = load_singles(vector[t] + i);
        UNROLLED for (int j = 0; j < FR_SCREEN_COLUMNS; j++) {
            fvec cells = load_singles(columns + j * n + i);
            IN_REGISTER(cells);
            UNROLLED for (int t = 0; t < TILE_VECTORS; t++)
                sum[t * FR_SCREEN_COLUMNS + j] =
                    multiply_add_singles(cells, factor[t], sum[t * FR_SCREEN_COLUMNS + j]);
        }
    }
    UNROLLED for (int level = 1; level < SINGLES; level *= 2)
        UNROLLED for (int s = 0; s < SUMS / level / 2; s++)
            sum[s] = add_neighbours(sum[2 * s], sum[2 * s + 1]);
    float totals[SUMS];
    UNROLLED for (int s = 0; s < SUMS / SINGLES; s++) *(fvec *)(totals + s * SINGLES) = sum[s];
    for (ptrdiff_t t = 0; t < count; t++)
        UNROLLED for (int j = 0; j < FR_SCREEN_COLUMNS; j++)
            out[t * ld_out + j] = totals[t * FR_SCREEN_COLUMNS + j];
}

static void screen_columns(const double *columns, const fr_screen *job, const double *scale,
                           float *restrict scratch, float *out, const fr_span *next)
{
    ptrdiff_t n = job->n_padded, n_tiles = (job->n_vectors + TILE_VECTORS - 1) / TILE_VECTORS;
    for (ptrdiff_t j = 0; j < FR_SCREEN_COLUMNS; j++)
        for (ptrdiff_t i = 0; i < n; i += SINGLES) {
            const double *cells = columns + j * n + i, *roots = job->roots + i;
            *(fvec *)(scratch + j * n + i) =
                narrow(load(cells) * scale[j] * load(roots),
                       load(cells + FR_LANES) * scale[j] * load(roots + FR_LANES));
        }
    for (ptrdiff_t tile = 0; tile < n_tiles; tile++) {
        ptrdiff_t t = tile * TILE_VECTORS, first = tile * FR_SCREEN_COLUMNS / n_tiles;
        screen_tile(scratch, job->vectors + t * n, smaller(TILE_VECTORS, job->n_vectors - t), n,
                    out + t * job->ld_out, job->ld_out, next + first,
                    (tile + 1) * FR_SCREEN_COLUMNS / n_tiles - first);
    }
}
