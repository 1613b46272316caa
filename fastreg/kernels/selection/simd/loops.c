#include "selection.h"

#include "vector.h"

static void add_quotient_squares(double *values, const double *divisors, ptrdiff_t n,
                                 double *losses)
{
    for (ptrdiff_t i = 0; i < n; i += FR_LANES) {
        vec quotient = load(values + i) / load(divisors + i);
        store(values + i, quotient);
        store(losses + i, multiply_add(quotient, quotient, load(losses + i)));
    }
}

static void drain_losses(double *losses, const double *weights, ptrdiff_t n_rows,
                         ptrdiff_t n_columns, double *totals)
{
    for (ptrdiff_t j = 0; j < n_columns; j++, losses += n_rows, totals += 3) {
        vec plain = {0}, weighted = {0}, squared = {0};
        for (ptrdiff_t r = 0; r < n_rows; r += FR_LANES) {
            vec loss = load(losses + r);
            plain += loss;
            weighted = multiply_add(loss, load(weights + r), weighted);
            squared = multiply_add(loss, loss, squared);
            store(losses + r, splat(0));
        }
        *(pair *)totals += lane_sums(plain, weighted);
        totals[2] += lane_sum(squared);
    }
}

FR_DEFINE_LOOPS(fr_selection_loops) = {
    .add_quotient_squares = add_quotient_squares,
    .drain_losses = drain_losses,
};
