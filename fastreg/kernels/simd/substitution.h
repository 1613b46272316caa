/* The loops of triangles.h. Factoring and inverting are both substitution, a tile at a time. */
#include <math.h>
#include <string.h>

#include "triangles.h"
#include "vector.h"

enum { TILE_ROWS = FR_REGISTERS >= 32 ? 8 : 4, TILE_VECTORS = 3, BAND_COLUMNS = 2 * FR_STRIP };

/* Solves for the TILE_ROWS rows that follow `done` solved ones, which lie `step` apart. The
 * equation of row r has the factor `factors[k * by_term + r * by_row]` for row k. */
INLINE void substitute_tile(const double *factors, ptrdiff_t by_term, ptrdiff_t by_row,
                            double *rows, ptrdiff_t step, ptrdiff_t done, int n_vectors, int divides)
{
    vec excess[TILE_ROWS][TILE_VECTORS];
    factors += done * by_row;
    UNROLLED for (int r = 0; r < TILE_ROWS; r++)
        UNROLLED for (int v = 0; v < n_vectors; v++)
            excess[r][v] = -load(rows + (done + r) * step + v * FR_LANES);
    for (ptrdiff_t k = 0; k < done; k++, rows += step, factors += by_term) {
        vec solved[TILE_VECTORS];
        UNROLLED for (int v = 0; v < n_vectors; v++) solved[v] = load(rows + v * FR_LANES);
        UNROLLED for (int r = 0; r < TILE_ROWS; r++) {
            vec factor = splat(factors[r * by_row]);
            UNROLLED for (int v = 0; v < n_vectors; v++)
                excess[r][v] = add_product(excess[r][v], solved[v], factor);
        }
    }
    UNROLLED for (int k = 0; k < TILE_ROWS; k++) {
        double pivot = divides ? factors[k * (by_term + by_row)] : 1;
        vec inverse = splat(pivot > 0 ? -1 / pivot : 0);
        UNROLLED for (int v = 0; v < n_vectors; v++) {
            vec solved = excess[k][v] * inverse;
            store(rows + k * step + v * FR_LANES, solved);
            UNROLLED for (int r = k + 1; r < TILE_ROWS * divides; r++)
                excess[r][v] = multiply_add(solved, splat(factors[k * by_term + r * by_row]), excess[r][v]);
        }
    }
}

INLINE int factor_corner(double *corner, ptrdiff_t ld, ptrdiff_t n)
{
    UNROLLED for (int k = 0; k < TILE_ROWS; k++) {
        double *row = corner + k * ld;
        if (k == n) break;
        if (!(row[k] > 0)) return 0;
        double inverse = 1 / row[k], root = sqrt(row[k]);
        UNROLLED for (int r = k + 1; r < TILE_ROWS; r++)
            UNROLLED for (int i = r; i < TILE_ROWS; i++) corner[r * ld + i] -= row[r] * inverse * row[i];
        UNROLLED for (int i = k + 1; i < TILE_ROWS; i++) row[i] *= root * inverse;
        row[k] = root;
    }
    return 1;
}

/* A band of columns at a time, which stays in L2 while the rows before it stream past. */
static int factor(double *triangle, ptrdiff_t ld, ptrdiff_t n)
{
    for (ptrdiff_t first = 0; first < n; first += BAND_COLUMNS) {
        ptrdiff_t last = smaller(first + BAND_COLUMNS, n);
        for (ptrdiff_t j = 0; j < last; j += TILE_ROWS) {
            ptrdiff_t i = first;
            if (j >= first) {
                for (i = j; i < j + TILE_ROWS; i += FR_LANES)
                    substitute_tile(triangle, ld, 1, triangle + i, ld, j, 1, 0);
                if (!factor_corner(triangle + j * (ld + 1), ld, n - j)) return 0;
            }
            for (; i + (TILE_VECTORS - 1) * FR_LANES < last; i += TILE_VECTORS * FR_LANES)
                substitute_tile(triangle, ld, 1, triangle + i, ld, j, TILE_VECTORS, 1);
            if (i + FR_LANES < last) substitute_tile(triangle, ld, 1, triangle + i, ld, j, 2, 1);
            else if (i < last) substitute_tile(triangle, ld, 1, triangle + i, ld, j, 1, 1);
        }
    }
    return 1;
}

/* Inlined into the loops below, it would lose its registers to their invariants. */
static __attribute__((noinline)) void invert_tile(const double *last_pivot, ptrdiff_t ld,
                                                  double *last_row, ptrdiff_t done)
{
    substitute_tile(last_pivot, -1, -ld, last_row, -FR_STRIP, done, TILE_VECTORS, 1);
}

static void invert_strip(const double *triangle, ptrdiff_t ld, ptrdiff_t first, double *strip)
{
    ptrdiff_t height = smaller(first + FR_STRIP, ld), last = height - 1;
    memset(strip, 0, height * FR_STRIP * sizeof(double));
    for (ptrdiff_t j = first; j < height; j++) strip[j * FR_STRIP + j - first] = 1;
    for (ptrdiff_t done = 0; done < height; done += TILE_ROWS)
        for (ptrdiff_t i = 0; i < height - first; i += TILE_VECTORS * FR_LANES)
            invert_tile(triangle + last * (ld + 1), ld, strip + last * FR_STRIP + i, done);
}

static void combine_rows(const double *vector, const double *matrix, ptrdiff_t n_rows,
                         ptrdiff_t width, double *out)
{
    memset(out, 0, width * sizeof(double));
    for (ptrdiff_t first = 0; first < n_rows; first += 4) {
        const double *rows[4];
        double factors[4];
        UNROLLED for (int r = 0; r < 4; r++) {
            rows[r] = matrix + smaller(first + r, n_rows - 1) * width;
            factors[r] = first + r < n_rows ? vector[first + r] : 0;
        }
        _Pragma("omp simd") for (ptrdiff_t i = 0; i < width; i++)
            out[i] += (factors[0] * rows[0][i] + factors[1] * rows[1][i])
                      + (factors[2] * rows[2][i] + factors[3] * rows[3][i]);
    }
}
