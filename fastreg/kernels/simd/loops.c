/* Compiled once per instruction set, with FR_LANES and FR_REGISTERS defined. */
#include "kernels.h"

#include "combine.h"
#include "gram.h"
#include "gram_extended.h"
#include "pack.h"
#include "row_dots.h"
#include "runs.h"
#include "substitution.h"
#include "weights.h"

FR_DEFINE_LOOPS(fr_kernels) = {
    .pack = pack,
    .weigh = weigh,
    .tally = tally,
    .drop_incomplete = drop_incomplete,
    .squares = squares,
    .gram = gram,
    .gram_extended = gram_extended,
    .combine = combine,
    .cross = cross,
    .row_dots = row_dots,
    .dot = dot,
    .copy_finite = copy_finite,
    .axpy_extended = axpy_extended,
};

FR_DEFINE_LOOPS(fr_triangle_loops) = {
    .factor = factor,
    .invert_strip = invert_strip,
    .combine_rows = combine_rows,
};
