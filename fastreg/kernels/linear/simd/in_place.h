/* A few vectors times a matrix, straight from the user's memory. */
#include <string.h>

#include "linear.h"
#include "read_vector.h"

enum {
    STRIP_RUNS = FR_REGISTERS >= 32 ? 8 : 4, STRIP_VECTORS = 3,
    DOT_RUNS = 4, DOT_VECTORS = FR_REGISTERS >= 32 ? 4 : 2,
    AHEAD_BYTES = 768,
};

INLINE vec read_cells(const char *run, ptrdiff_t j, double across, vec along, ptrdiff_t size)
{
    __builtin_prefetch(run + j * size + AHEAD_BYTES);
    return read_vector(run + j * size, size) - (along + across);
}

/* Holds `height` runs of `width` vectors from value j on, while every output takes its share. */
INLINE void combine_tile(fr_runs job, const ptrdiff_t *runs, ptrdiff_t j, ptrdiff_t size,
                         int height, int width)
{
    vec cells[STRIP_RUNS][STRIP_VECTORS];
    UNROLLED for (int r = 0; r < height; r++)
        UNROLLED for (int v = 0; v < width; v++)
            cells[r][v] = read_cells(job.data + runs[r] * job.stride, j + v * FR_LANES,
                                     job.across[runs[r]], load(job.along + j + v * FR_LANES), size);
    for (ptrdiff_t t = 0; t < job.n_vectors; t++) {
        double *out = job.out + t * job.ld_out + j;
        vec sum[STRIP_VECTORS];
        UNROLLED for (int v = 0; v < width; v++) sum[v] = load(out + v * FR_LANES);
        UNROLLED for (int r = 0; r < height; r++) {
            vec factor = splat(job.vectors[t * job.ld_vectors + runs[r]]);
            UNROLLED for (int v = 0; v < width; v++) sum[v] = add_product(sum[v], cells[r][v], factor);
        }
        UNROLLED for (int v = 0; v < width; v++) store(out + v * FR_LANES, sum[v]);
        if (job.squared && t == 0)
            UNROLLED for (int r = 0; r < height; r++)
                UNROLLED for (int v = 0; v < width; v++) cells[r][v] *= cells[r][v];
    }
}

INLINE void combine_strip(fr_runs job, const ptrdiff_t *runs, ptrdiff_t size, int height)
{
    ptrdiff_t j = 0;
    for (; j + STRIP_VECTORS * FR_LANES <= job.length; j += STRIP_VECTORS * FR_LANES)
        combine_tile(job, runs, j, size, height, STRIP_VECTORS);
    for (; j + FR_LANES <= job.length; j += FR_LANES) combine_tile(job, runs, j, size, height, 1);
    for (; j < job.length; j++) {
        double cells[STRIP_RUNS];
        UNROLLED for (int r = 0; r < height; r++) {
            union { float single; double twice; } value;
            memcpy(&value, job.data + runs[r] * job.stride + j * size, size);
            cells[r] = (size == 8 ? value.twice : value.single) - (job.along[j] + job.across[runs[r]]);
        }
        for (ptrdiff_t t = 0; t < job.n_vectors; t++) {
            double sum = 0;
            UNROLLED for (int r = 0; r < height; r++)
                sum += cells[r] * (job.squared && t ? cells[r] : 1) * job.vectors[t * job.ld_vectors + runs[r]];
            job.out[t * job.ld_out + j] += sum;
        }
    }
}

INLINE void combine_as(fr_runs job, ptrdiff_t size)
{
    ptrdiff_t runs[STRIP_RUNS], count = 0;
    for (ptrdiff_t r = 0; r < job.n_runs; r++) {
        if (job.across[r] == job.across[r]) runs[count++] = r;
        if (count == STRIP_RUNS) combine_strip(job, runs, size, STRIP_RUNS), count = 0;
    }
    ptrdiff_t done = count < STRIP_RUNS / 2 ? 0 : STRIP_RUNS / 2;
    if (done) combine_strip(job, runs, size, STRIP_RUNS / 2);
    for (; done < count; done++) combine_strip(job, runs + done, size, 1);
}

static void combine_runs(const fr_runs *job)
{
    if (job->item_size == 8) combine_as(*job, 8);
    else combine_as(*job, 4);
}

/* DOT_RUNS runs from `first` on, times `count` vectors from t on. */
INLINE void dot_tile(fr_runs job, ptrdiff_t first, ptrdiff_t t, ptrdiff_t size, int count)
{
    vec sum[DOT_VECTORS][DOT_RUNS] = {{{0}}};
    ivec lanes = lane_numbers();
    ptrdiff_t runs[DOT_RUNS];
    UNROLLED for (int r = 0; r < DOT_RUNS; r++) runs[r] = smaller(first + r, job.n_runs - 1);
    for (ptrdiff_t next = 0; next < job.length; next += FR_LANES) {
        /* The last vector ends with the run, and leaves out the values that it repeats. */
        ptrdiff_t j = smaller(next, job.length - FR_LANES);
        vec along = load(job.along + j);
        ivec kept = along == along;
        if (j < next) kept &= lanes >= next - j;
        UNROLLED for (int r = 0; r < DOT_RUNS; r++) {
            vec cells = keep_where(kept, read_cells(job.data + runs[r] * job.stride, j,
                                                    job.across[runs[r]], along, size));
            if (job.squared && t) cells *= cells;
            UNROLLED for (int v = 0; v < count; v++)
                sum[v][r] = multiply_add(cells, load(job.vectors + (t + v) * job.ld_vectors + j),
                                         sum[v][r]);
        }
    }
    UNROLLED for (int v = 0; v < count; v++)
        UNROLLED for (int r = 0; r < DOT_RUNS; r += 2) {
            pair dots = lane_sums(sum[v][r], sum[v][r + 1]);
            UNROLLED for (int half = 0; half < 2; half++)
                if (first + r + half < job.n_runs)
                    job.out[(t + v) * job.ld_out + first + r + half] += dots[half];
        }
}

INLINE void dot_as(fr_runs job, ptrdiff_t size)
{
    for (ptrdiff_t first = 0; first < job.n_runs; first += DOT_RUNS) {
        ptrdiff_t t = 0;
        for (; t + DOT_VECTORS <= job.n_vectors && !job.squared; t += DOT_VECTORS)
            dot_tile(job, first, t, size, DOT_VECTORS);
        for (; t < job.n_vectors; t++) dot_tile(job, first, t, size, 1);
    }
}

static void dot_runs(const fr_runs *job)
{
    if (job->item_size == 8) dot_as(*job, 8);
    else dot_as(*job, 4);
}
