/* Each loss, once, on a vector of predictions and targets. The compiler drops unused terms. */
#ifndef FR_FORMULAS_H
#define FR_FORMULAS_H

#include "elementary.h"
#include "losses.h"

/* A loss and its first two derivatives in the prediction. At a kink the derivative is zero. */
typedef struct {
    vec value, derivative, curvature;
} loss_terms;

INLINE loss_terms squared_loss(vec error)
{
    return (loss_terms){0.5 * error * error, error, splat(1)};
}

/* Slope `over` where the prediction is too high, and `-under` where it is too low. */
INLINE loss_terms kinked_loss(vec error, double under, double over)
{
    vec slope = choose(error > 0, splat(over), choose(error < 0, splat(-under), error));
    return (loss_terms){slope * error, slope, splat(0)};
}

INLINE loss_terms huber_loss(vec error, double threshold)
{
    vec slope = clamp(error, -threshold, threshold);
    return (loss_terms){slope * (error - 0.5 * slope), slope, keep_where(slope == error, splat(1))};
}

/* Half the binomial deviance of log-odds, for a target from 0 to 1. */
INLINE loss_terms logistic_loss(vec log_odds, vec target)
{
    /* Seen from the less likely outcome, nothing overflows and no small term is lost. */
    ivec likely = log_odds > 0;
    vec size = magnitude(log_odds), odds = vec_exp(-size), major = 1 / (1 + odds);
    vec minor = odds * major, observed = choose(likely, 1 - target, target);
    vec value = keep_where(observed != 0, observed * size) + vec_log1p(odds);
    ivec fractional = (target > 0) & (target < 1);
    if (any_lane(fractional))
        value += keep_where(fractional,
                            target * vec_log(target) + (1 - target) * vec_log1p(-target));
    return (loss_terms){clamp(value, 0, INFINITY),
                        choose(likely, observed - minor, minor - observed), minor * major};
}

/* Half the Poisson deviance of a log-mean. The series keeps its digits when counts are large. */
INLINE loss_terms poisson_loss(vec log_mean, vec target)
{
    vec mean = vec_exp(log_mean), excess = mean - target, log_ratio = log_mean - vec_log(target);
    vec value = choose(magnitude(log_ratio) < EXP_SERIES_RANGE, target * exp_series(log_ratio),
                       excess - keep_where(target != 0, target * log_ratio));
    return (loss_terms){value, excess, mean};
}

/* Half the gamma deviance of a log-mean. */
INLINE loss_terms gamma_loss(vec log_mean, vec target)
{
    vec log_ratio = vec_log(target) - log_mean, ratio = vec_exp(log_ratio);
    vec value = choose(magnitude(log_ratio) < EXP_SERIES_RANGE, exp_series(log_ratio),
                       ratio - 1 - log_ratio);
    return (loss_terms){value, 1 - ratio, ratio};
}

INLINE loss_terms loss_at(fr_loss loss, vec prediction, vec target)
{
    switch (loss.kind) {
    case FR_SQUARED: return squared_loss(prediction - target);
    case FR_ABSOLUTE: return kinked_loss(prediction - target, 1, 1);
    case FR_QUANTILE: return kinked_loss(prediction - target, loss.parameter, 1 - loss.parameter);
    case FR_HUBER: return huber_loss(prediction - target, loss.parameter);
    case FR_LOGISTIC: return logistic_loss(prediction, target);
    case FR_POISSON: return poisson_loss(prediction, target);
    case FR_GAMMA: return gamma_loss(prediction, target);
    }
    __builtin_unreachable();
}

#endif
