import mpmath as mp
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from fastreg.iterative.losses import Loss
from fastreg.kernels.losses.pointwise import elementary

pytestmark = pytest.mark.kernels


def x_log_x(x):
    return x * mp.log(x) if x else 0


DEFINITIONS = {
    Loss("squared"): lambda f, y: (f - y) ** 2 / 2,
    Loss("absolute"): lambda f, y: abs(f - y),
    Loss("quantile", 0.25): lambda f, y: max((y - f) / 4, 3 * (f - y) / 4),
    Loss("huber", 1.5): lambda f, y: (
        (f - y) ** 2 / 2 if abs(f - y) <= 1.5 else 1.5 * (abs(f - y) - 0.75)
    ),
    Loss("logistic"): lambda f, y: mp.log(1 + mp.exp(f)) - y * f + x_log_x(y) + x_log_x(1 - y),
    Loss("poisson"): lambda f, y: mp.exp(f) - y - y * f + x_log_x(y),
    Loss("gamma"): lambda f, y: y * mp.exp(-f) - 1 + f - mp.log(y),
}
each_loss = pytest.mark.parametrize("loss", DEFINITIONS, ids=lambda loss: loss.name)


def sample(loss, n, seed=0):
    rng = np.random.default_rng(seed)
    targets = {
        "logistic": np.clip(rng.uniform(-1, 2, n), 0, 1),
        "poisson": rng.poisson(2, n).astype(float),
        "gamma": rng.gamma(2, size=n),
    }.get(loss.name, rng.normal(size=n))
    return rng.normal(size=n) * rng.choice([0.1, 1, 15], n), targets


@pytest.mark.parametrize("name", ["exp", "expm1", "log", "log1p", "tanh"])
def test_elementary_functions_are_accurate_to_the_last_places(name):
    rng = np.random.default_rng(0)
    tiny = rng.choice([-1, 1], 300) * 10 ** rng.uniform(-30, 0, 300)
    wide = 10 ** rng.uniform(-320, 308, 500)
    x = {
        "log": np.r_[wide, 1 + tiny, rng.uniform(0.3, 3, 500)],
        "log1p": np.r_[wide, tiny, rng.uniform(-1, 3, 500)],
    }.get(name, np.r_[tiny, rng.uniform(-750, 709.7, 500), rng.normal(size=500), 709.78, 19])
    with mp.workdps(40):
        exact = np.array([float(getattr(mp, name)(value)) for value in x])
    assert (np.abs(elementary(name, x) - exact) <= 3 * np.spacing(np.abs(exact))).all()


@pytest.mark.parametrize("name", ["exp", "expm1", "log", "log1p", "tanh"])
def test_elementary_functions_at_special_values(name):
    x = np.array([0, 1, -1, -2, 5e-324, 710, -800, 1.7e308, -1.7e308, np.inf, -np.inf, np.nan])
    with np.errstate(all="ignore"):
        assert_allclose(elementary(name, x), getattr(np, name)(x), rtol=1e-15)


@each_loss
def test_terms_match_the_definition_and_its_numerical_derivatives(loss):
    predictions, targets = sample(loss, 101)
    with mp.workdps(60):
        exact = [
            list(mp.diffs(lambda f, y=y: DEFINITIONS[loss](f, mp.mpf(y)), mp.mpf(f), 2))
            for f, y in zip(predictions, targets, strict=True)
        ]
    terms = loss.terms(predictions, targets)
    assert_allclose(terms, np.array(exact, dtype=float).T, rtol=1e-12, atol=1e-15)


@each_loss
@pytest.mark.parametrize("n", [0, 1, 3, 8, 13, 64])
def test_weights_multiply_and_zero_drops_the_row(loss, n):
    predictions, targets = sample(loss, n, seed=n)
    weights = np.arange(n) % 3 * 0.7
    expected = np.array(loss.terms(predictions, targets)) * weights
    assert_allclose(loss.total(predictions, targets), loss.terms(predictions, targets).values.sum())
    predictions[weights == 0], targets[weights == 0] = np.inf, np.nan
    assert_allclose(loss.terms(predictions, targets, weights), expected, rtol=1e-15)
    assert_allclose(loss.total(predictions, targets, weights), expected[0].sum())


@each_loss
def test_a_perfect_prediction_has_no_loss_and_no_slope(loss):
    targets = np.linspace(0.05, 0.95, 11)
    link = {"logistic": np.log(targets / (1 - targets)), "poisson": np.log(targets)}
    link["gamma"] = link["poisson"]
    terms = loss.terms(link.get(loss.name, targets), targets)
    assert_allclose(terms[:2], 0, atol=1e-15)
    assert (terms.values >= 0).all()


@each_loss
def test_nan_is_never_hidden(loss):
    terms = loss.terms([np.nan, 0.5], [0.5, np.nan])
    assert np.isnan(terms[:2]).all()


def test_logistic_tails_keep_their_digits():
    terms = Loss("logistic").terms([700, -700, 700, -1e300], [1, 0, 0, 1])
    tail = np.exp(-700)
    assert_allclose(terms, [[tail, tail, 700, 1e300], [-tail, tail, 1, -1], [tail, tail, tail, 0]])


def test_poisson_deviance_of_large_counts_keeps_its_digits():
    f, y = np.log(1e12 + 1e6), 1e12
    with mp.workdps(60):
        exact = float(DEFINITIONS[Loss("poisson")](mp.mpf(f), mp.mpf(y)))
    assert_allclose(Loss("poisson").total([f], [y]), exact, rtol=1e-7)


def test_overflow_is_infinite():
    assert_array_equal(Loss("poisson").terms([800, 800], [0, 3]).values, np.inf)
    assert Loss("gamma").total([-800], [3]) == np.inf


@pytest.mark.parametrize(
    ("arguments", "message"),
    [(("hinge",), "loss must be"), (("quantile", 1.0), "quantile"), (("huber", 0), "threshold")],
)
def test_bad_losses_are_refused(arguments, message):
    with pytest.raises(ValueError, match=message):
        Loss(*arguments)


def test_lengths_must_agree():
    with pytest.raises(ValueError, match="same length"):
        Loss("squared").total([1, 2], [1])
