/* Compiled once per instruction set, with FR_LANES and FR_REGISTERS defined. */
#include "lasso.h"

#include "lists.h"
#include "screen.h"
#include "sparse.h"

FR_DEFINE_LOOPS(fr_lasso_loops) = {
    .dots = dots,
    .subtract_multiples = subtract_multiples,
    .subtract_symmetric = subtract_symmetric,
    .measure_rows = measure_rows,
    .screen_rows = screen_rows,
    .screen_columns = screen_columns,
    .sparse_dots = sparse_dots,
    .subtract_sparse = subtract_sparse,
    .screen_sparse = screen_sparse,
    .sweep_nets = sweep_nets,
};
