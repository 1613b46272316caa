/* Compiled once per instruction set. */
#include "formulas.h"
#include "partial.h"

/* Fills the lanes past the end of a run: every loss and function accepts it. */
#define HARMLESS 1

typedef struct {
    const double *predictions, *targets, *weights;
    double *values, *derivatives, *curvatures;
} run;

INLINE vec evaluate_some(fr_loss loss, run rows, ptrdiff_t at, ptrdiff_t count)
{
    loss_terms terms = loss_at(loss, load_some(rows.predictions + at, count, HARMLESS),
                               load_some(rows.targets + at, count, HARMLESS));
    if (rows.weights) {
        vec weight = load_some(rows.weights + at, count, HARMLESS);
        terms.value = keep_where(weight != 0, weight * terms.value);
        terms.derivative = keep_where(weight != 0, weight * terms.derivative);
        terms.curvature = keep_where(weight != 0, weight * terms.curvature);
    }
    if (rows.values) store_some(rows.values + at, terms.value, count);
    if (rows.derivatives) store_some(rows.derivatives + at, terms.derivative, count);
    if (rows.curvatures) store_some(rows.curvatures + at, terms.curvature, count);
    return terms.value;
}

INLINE double evaluate_as(fr_loss loss, ptrdiff_t n, run rows)
{
    vec sum = {0};
    ptrdiff_t at = 0;
    for (; at + FR_LANES <= n; at += FR_LANES) sum += evaluate_some(loss, rows, at, FR_LANES);
    if (at < n) {
        vec rest = evaluate_some(loss, rows, at, n - at);
        for (ptrdiff_t lane = 0; lane < n - at; lane++) sum[lane] += rest[lane];
    }
    return lane_sum(sum);
}

static double evaluate(fr_loss loss, ptrdiff_t n, const double *predictions, const double *targets,
                       const double *weights, double *values, double *derivatives,
                       double *curvatures)
{
    run rows = {predictions, targets, weights, values, derivatives, curvatures};
    switch (loss.kind) {
#define CASE(kind) case kind: return evaluate_as((fr_loss){kind, loss.parameter}, n, rows);
        CASE(FR_SQUARED) CASE(FR_ABSOLUTE) CASE(FR_QUANTILE) CASE(FR_HUBER)
        CASE(FR_LOGISTIC) CASE(FR_POISSON) CASE(FR_GAMMA)
#undef CASE
    }
    __builtin_unreachable();
}

INLINE vec function_at(fr_function function, vec x)
{
    switch (function) {
    case FR_EXP: return vec_exp(x);
    case FR_EXPM1: return vec_expm1(x);
    case FR_LOG: return vec_log(x);
    case FR_LOG1P: return vec_log1p(x);
    case FR_TANH: return vec_tanh(x);
    }
    __builtin_unreachable();
}

static void map(fr_function function, ptrdiff_t n, const double *from, double *to)
{
    for (ptrdiff_t at = 0; at < n; at += FR_LANES) {
        ptrdiff_t count = smaller(FR_LANES, n - at);
        store_some(to + at, function_at(function, load_some(from + at, count, HARMLESS)), count);
    }
}

FR_DEFINE_LOOPS(fr_losses_loops) = {.evaluate = evaluate, .map = map};
