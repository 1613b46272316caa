import io
from functools import lru_cache

import numpy as np
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose
from sklearn import linear_model, model_selection
from sklearn.neighbors import KNeighborsRegressor

import fastreg as fr

FOLDS = fr.Folds(10)
SQUARED = {"cv": FOLDS, "scoring": "neg_mean_squared_error"}


@lru_cache(maxsize=1)
def problem(n, p):
    random = np.random.default_rng(0)
    X = random.standard_normal((n, p))
    signal = X[:, :20] @ random.standard_normal(min(p, 20))
    return X, signal + signal.std() / np.sqrt(3) * random.standard_normal(n)


@pytest.fixture
def data(tiny):
    return lambda n, p: problem(*((40, 300) if n < p else (200, 4)) if tiny else (n, p))


@pytest.fixture
def on_each_setting(tiny):
    """scikit-learn with one job over a threaded BLAS, and with a process for each core."""

    def rivals(call):
        both = {"scikit-learn": lambda: call(None), "scikit-learn, `n_jobs=-1`": lambda: call(-1)}
        return dict(list(both.items())[: 1 if tiny else 2])

    return rivals


def within(tolerance):
    return lambda ours, theirs: assert_allclose(ours, theirs, rtol=tolerance)


def errors(result):
    return result.test_error, result.train_error


def sklearn_errors(estimator, X, y, n_jobs, **options):
    found = model_selection.cross_validate(
        estimator, X, y, return_train_score=True, n_jobs=n_jobs, **(SQUARED | options)
    )
    return -found["test_score"].mean(), -found["train_score"].mean()


@pytest.mark.parametrize(
    ("name", "n", "p"),
    [
        ("Ridge", 442, 10),
        ("Ridge", 200_000, 50),
        ("Ridge", 500, 20_000),
        ("Lasso", 200_000, 50),
        ("Lasso", 500, 20_000),
    ],
)
def test_k_fold(race, data, on_each_setting, limit, name, n, p):
    X, y = data(n, p)
    theirs = getattr(linear_model, name)(0.3)
    if name == "Lasso":
        theirs.set_params(precompute=n > p)
    race(
        f"`cross_validate`, {name}, {n:,} x {p:,}",
        lambda: errors(fr.cross_validate(getattr(fr, name)(0.3), X, y)),
        on_each_setting(lambda n_jobs: sklearn_errors(theirs, X, y, n_jobs)),
        within(1e-8 if name == "Ridge" else 1e-2),
        2,
        limit(X.nbytes),
    )


def test_leave_one_out(race, data, limit):
    X, y = data(200_000, 50)
    race(
        "`cross_validate`, Ridge, leave-one-out, 200,000 x 50",
        lambda: fr.cross_validate(fr.Ridge(), X, y, cv="loo").test_error,
        {"scikit-learn `RidgeCV`": lambda: -linear_model.RidgeCV([1.0]).fit(X, y).best_score_},
        within(1e-8),
        2,
        limit(2 * X.nbytes),
    )


def test_hold_out(race, data, limit):
    X, y = data(200_000, 50)
    split = list(model_selection.ShuffleSplit(1, test_size=0.2, random_state=0).split(X))
    race(
        "`cross_validate`, Ridge, hold-out, 200,000 x 50",
        lambda: errors(fr.cross_validate(fr.Ridge(), X, y, cv=split)),
        {"scikit-learn": lambda: sklearn_errors(linear_model.Ridge(), X, y, None, cv=split)},
        within(1e-8),
        2,
        limit(X.nbytes),
    )


@pytest.mark.parametrize(("name", "cv"), [("RidgeCV", None), ("LassoCV", FOLDS)])
def test_nested(race, data, on_each_setting, tiny, name, cv):
    X, y = data(50_000, 50)
    options = {"alphas": np.geomspace(1e-3, 1e2, 3 if tiny else 50), "cv": cv}
    theirs = getattr(linear_model, name)(**options)
    race(
        f"nested `cross_validate`, {name}, 50,000 x 50",
        lambda: errors(fr.cross_validate(getattr(fr, name)(**options), X, y)),
        on_each_setting(lambda n_jobs: sklearn_errors(theirs, X, y, n_jobs)),
        within(1e-3),
        2,
    )


def test_another_estimator(race, data):
    X, y = data(2000, 10)
    model = KNeighborsRegressor()
    race(
        "`cross_validate`, scikit-learn's own nearest neighbours, 2,000 x 10",
        lambda: errors(fr.cross_validate(model, X, y)),
        {"scikit-learn": lambda: sklearn_errors(model, X, y, None)},
        within(1e-10),
    )


@pytest.mark.parametrize("name", ["Ridge", "Lasso"])
def test_complexity_curve(race, data, on_each_setting, limit, tiny, name):
    X, y = data(50_000, 50)
    alphas = np.geomspace(1, 1e-3, 2 if tiny else 20) * (len(y) if name == "Ridge" else 1)
    theirs = linear_model.Ridge() if name == "Ridge" else linear_model.Lasso(precompute=True)

    def validation_curve(n_jobs):
        train, test = model_selection.validation_curve(
            theirs, X, y, param_name="alpha", param_range=alphas, n_jobs=n_jobs, **SQUARED
        )
        return -test.mean(axis=1), -train.mean(axis=1)

    race(
        f"`complexity_curve`, {name}, 20 alphas, 50,000 x 50",
        lambda: errors(fr.complexity_curve(getattr(fr, name)(), X, y, values=alphas)),
        on_each_setting(validation_curve),
        within(1e-3),
        2,
        limit(X.nbytes),
    )


def test_learning_curve(race, data, on_each_setting, tiny):
    X, y = data(200_000, 50)
    sizes = np.geomspace(0.5 if tiny else 0.01, 1, 2 if tiny else 10)

    def learning_curve(n_jobs):
        _, _, test = model_selection.learning_curve(
            linear_model.Ridge(), X, y, train_sizes=sizes, n_jobs=n_jobs, **SQUARED
        )
        return -test.mean(axis=1)

    def agree(ours, theirs):
        """Each side draws its own subsets, and only the whole training sets are the same."""
        assert_allclose(ours[-1], theirs[-1], rtol=1e-8)
        assert_allclose(ours, theirs, rtol=0.1 if tiny else 0.01)

    race(
        "`learning_curve`, Ridge, 10 sizes, 200,000 x 50",
        lambda: fr.learning_curve(fr.Ridge(), X, y, sizes=sizes).test_error,
        on_each_setting(learning_curve),
        agree,
        2,
    )


@pytest.mark.parametrize(("n", "p"), [(442, 10), (200_000, 50)])
def test_bias_variance(race, data, tiny, n, p):
    X, y = data(n, p)
    repeats = 30 if tiny else 100

    def ours():
        found = fr.bias_variance(fr.Ridge(), X, y, repeats=repeats)
        return found.test_error[0], found.variance[0]

    def loop():
        random, found, half = np.random.default_rng(0), [], round(0.4 * len(y))
        for _ in range(repeats):
            *halves, test = np.split(random.permutation(len(y)), [half, 2 * half])
            f, g = (linear_model.Ridge().fit(X[rows], y[rows]).predict(X[test]) for rows in halves)
            found.append((np.mean((y[test] - [f, g]) ** 2), np.mean((f - g) ** 2) / 2))
        return np.mean(found, axis=0)

    job = f"`bias_variance`, Ridge, 100 repeats, {n:,} x {p}"
    race(job, ours, {"a loop over scikit-learn": loop}, within(0.5 if tiny else 0.2), 2)


def test_split(race, data, limit):
    X, y = data(1_000_000, 20)

    def twice():
        rest, test, y_rest, _ = model_selection.train_test_split(X, y, test_size=0.2)
        return [*model_selection.train_test_split(rest, y_rest, test_size=0.25)[:2], test]

    race(
        "`train_validation_test_split`, 1,000,000 x 20",
        lambda: [part[0] for part in fr.train_validation_test_split(X, y)],
        {"scikit-learn, twice": twice},
        lambda *sides: assert_allclose(*([len(part) for part in side] for side in sides)),
        2,
        limit(2 * X.nbytes),
    )


def test_residual_plot(race, data):
    X, y = data(1_000_000, 20)
    fit = fr.ols(X, y)

    def extent(figure):
        figure.savefig(io.BytesIO(), format="png")
        return figure.axes[0].dataLim.bounds

    def every_point():
        from scipy.special import ndtri

        figure, fitted, influence = Figure((9, 7)), fit.predict(X), fit.influence(X, y)
        scores, shares = influence.standardized_residuals, (np.arange(len(y)) + 0.5) / len(y)
        panels = [
            (fitted, y - fitted),
            (ndtri(shares), np.sort(scores)),
            (fitted, np.sqrt(np.abs(scores))),
            (influence.leverage, scores),
        ]
        for ax, points in zip(figure.subplots(2, 2).ravel(), panels, strict=True):
            ax.plot(*points, ".", markersize=2)
        return extent(figure)

    race(
        "`plot.residual_diagnostics` to PNG, 1,000,000 x 20",
        lambda: extent(fr.plot.residual_diagnostics(fit, X, y, figure=Figure((9, 7)))),
        {"matplotlib, every point": every_point},
        within(1e-8),
    )
