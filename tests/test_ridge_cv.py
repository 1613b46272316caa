from functools import partial

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from refits import correlated, fold_errors, held_out_residuals, ridge_by_svd, with_rare_levels
from scipy import sparse
from sklearn import config_context, linear_model, model_selection
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import parametrize_with_checks

import fastreg as fr
from fastreg.linear import lsqr
from fastreg.linear.problem import Problem
from fastreg.selection.ridge_shortcuts import ReducedRidge

ALPHAS = np.array([1e4, 30, 1, 1e-3, 0])


@pytest.mark.parametrize("shape", [(90, 6), (25, 40), (30, 300)])
@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize("standardize", [True, False])
@pytest.mark.parametrize("form", ["dense", "sparse", "levels"])
def test_k_fold_equals_refits(shape, fit_intercept, standardize, form):
    X, y, weights = correlated(*shape)
    weights[7] = 0
    X, y = with_rare_levels(X, y) if form == "levels" else (X, y)
    options = {"fit_intercept": fit_intercept, "standardize": standardize}
    given = sparse.csr_array(X) if form == "sparse" else X
    found = fr.ridge_cv(given, y, ALPHAS, cv=5, sample_weight=weights, **options)
    fit = partial(ridge_by_svd, alphas=ALPHAS, **options)
    expected = fold_errors(fit, X, y, weights, fr.Folds(5).split(y))
    assert_allclose(found.curve.fold_errors, expected, rtol=1e-8)
    assert_allclose(found.curve.stderr, expected.std(axis=1, ddof=1) / 5**0.5, rtol=1e-7)
    path = fr.ridge_path(X, y, ALPHAS, sample_weight=weights, **options)
    assert_allclose(found.path.df, path.df, rtol=1e-8)
    assert_allclose(found.path.rss, path.rss, rtol=1e-8, atol=1e-9)
    refit = fr.ridge(X, y, found.alpha, sample_weight=weights, **options)
    assert_allclose(found.predict(X), refit.predict(X), rtol=1e-8, atol=1e-8)


@pytest.mark.parametrize("form", ["plain", "standardized", "rare column", "constant y"])
def test_k_fold_by_lanczos_equals_refits(form, monkeypatch):
    monkeypatch.setattr(ReducedRidge, "lanczos_steps", 35)
    random = np.random.default_rng(0)
    X, weights = random.standard_normal((900, 50)) + 3, random.uniform(1, 2, 900)
    y = (X[:, 0] + random.standard_normal(900)) * (form != "constant y")
    if form == "rare column":
        X[:, 4] = 20 * (np.arange(900) == 8) + 1e-3 * X[:, 4]
    options = {"standardize": form == "standardized"}
    found = fr.ridge_cv(X, y, ALPHAS, cv=3, sample_weight=weights, **options)
    fit = partial(ridge_by_svd, alphas=ALPHAS, **options)
    expected = fold_errors(fit, X, y, weights, fr.Folds(3).split(y))
    assert_allclose(found.curve.fold_errors, expected, rtol=1e-8)


@pytest.mark.parametrize("shape", [(60, 270), (300, 260)])
@pytest.mark.parametrize("form", ["sparse", "levels", "standardized", "through zero"])
def test_k_fold_by_iteration_equals_refits(shape, form, monkeypatch):
    monkeypatch.setattr(Problem, "route", lambda *_, **__: "iterative")
    X, y, weights = correlated(*shape)
    X *= np.random.default_rng(1).random(shape) < 0.3
    X, y = with_rare_levels(X, y) if form == "levels" else (X, y)
    options = {"standardize": form == "standardized", "fit_intercept": form != "through zero"}
    given = X if form == "levels" else sparse.csr_array(X)
    found = fr.ridge_cv(given, y, ALPHAS, cv=2, sample_weight=weights, **options)
    fit = partial(ridge_by_svd, alphas=ALPHAS, **options)
    expected = fold_errors(fit, X, y, weights, fr.Folds(2).split(y))
    assert_allclose(found.curve.fold_errors, expected, rtol=1e-7)
    assert_allclose(found.path.rss, weights @ (found.path.predict(X) - y[:, None]) ** 2, atol=1e-9)
    if form != "levels":
        assert_allclose(found.path.coefs, fit(X, y, weights)[0], atol=1e-6)


@pytest.mark.parametrize("shape", [(200, 6), (40, 300)])
@pytest.mark.parametrize("fault", ["repeated rows", "aliases", "near aliases", "rare column"])
def test_k_fold_on_degenerate_folds(shape, fault):
    X, y, weights = correlated(*shape)
    splits, alphas = list(fr.Folds(4).split(y)), np.array([30, 1e-2, 1e-9])
    if fault == "repeated rows":
        splits = [(np.r_[train, train[:9]], test[::-1]) for train, test in splits]
    elif fault == "rare column":
        X[:, 4] = 3 + 5 * (np.arange(len(y)) == 8)
    else:
        X[:, 4] = X[:, 0] - 2 * X[:, 1] + (fault == "near aliases") * 1e-5 * X[::-1, 4]
    found = fr.ridge_cv(X, y, alphas, cv=splits, sample_weight=weights)
    expected = fold_errors(partial(ridge_by_svd, alphas=alphas), X, y, weights, splits)
    assert_allclose(found.curve.fold_errors, expected, rtol=1e-8)


@pytest.mark.parametrize("cv", ["loo", "gcv", 3])
def test_a_singular_kernel_gives_the_same_errors_by_either_decomposition(cv):
    X, y, weights = correlated(20, 300)
    X[3] = X[5]
    quick = fr.ridge_cv(X, y, ALPHAS[:3], cv=cv, sample_weight=weights)
    careful = fr.ridge_cv(X, y, ALPHAS, cv=cv, sample_weight=weights)
    assert_allclose(quick.curve.mean, careful.curve.mean[:3], rtol=1e-8)
    assert_allclose(quick.path.rss, careful.path.rss[:3], rtol=1e-8)


def test_stored_results_do_not_outlive_their_fit():
    X, y, _ = correlated(30, 3)
    model = fr.RidgeCV(store_cv_results=True).fit(X, y).set_params(store_cv_results=False)
    assert not hasattr(model.fit(X[:9], y[:9]), "cv_results_")


@pytest.mark.parametrize("shape", [(80, 5), (20, 30), (20, 300)])
@pytest.mark.parametrize("cv", ["loo", "gcv", [(np.arange(15), np.arange(15, 20))]])
def test_rows_without_weight_or_values_are_dropped(shape, cv):
    X, y, weights = correlated(*shape)
    expected = fr.ridge_cv(X, y, cv=cv, sample_weight=weights).curve
    X, y = np.vstack([X, X[:2] * [[np.nan], [5]]]), np.r_[y, 1, 1]
    if isinstance(cv, list):
        cv = [(np.r_[cv[0][0], -1, -2], np.r_[cv[0][1], -1, -2])]
    found = fr.ridge_cv(X, y, cv=cv, sample_weight=np.r_[weights, 1, 0], missing="drop")
    assert found.n_dropped == 1
    assert_allclose(found.curve.mean[:90], expected.mean[:90], rtol=1e-7)


@pytest.mark.parametrize("shape", [(80, 5), (20, 300)])
def test_gcv_follows_its_definition(shape):
    X, y, _ = correlated(*shape)
    n, centred, expected = len(y), X - X.mean(axis=0), []
    for alpha in ALPHAS[:3]:
        kernel = centred @ centred.T
        hat = 1 / n + kernel @ np.linalg.inv(kernel + alpha * np.eye(n))
        expected.append(np.mean((y - hat @ y) ** 2) / (1 - np.trace(hat) / n) ** 2)
    assert_allclose(fr.ridge_cv(X, y, ALPHAS[:3], cv="gcv").curve.mean, expected, rtol=1e-7)
    assert_allclose(fr.ridge_cv(fr.Moments.from_data(X, y), None, ALPHAS[:3]).curve.mean, expected)


def test_a_summary_offers_its_folds_but_not_leave_one_out():
    X, y, _ = correlated(200, 5)
    moments = fr.Moments(folds=7).update(X[:33], y[:33]).update(X[33:], y[33:])
    assert_allclose(fr.ridge_cv(moments).curve.mean, fr.ridge_cv(X, y, cv=7).curve.mean)
    with pytest.raises(ValueError, match="needs the rows"):
        fr.ridge_cv(moments, cv="loo")


@pytest.mark.parametrize("cv", ["loo", "gcv", 5])
@pytest.mark.parametrize(("shape", "noise"), [((60, 40), 100), ((60, 40), 1000), ((20_000, 5), 30)])
def test_the_default_grid_holds_the_minimum(cv, shape, noise):
    random = np.random.default_rng(3)
    X = 100 * random.standard_normal(shape)
    y = X @ random.standard_normal(shape[1]) + noise * random.standard_normal(shape[0])
    curve = fr.ridge_cv(X, y, cv=cv).curve
    wide = fr.ridge_cv(X, y, np.geomspace(1e16, 1e-6, 1000), cv=cv).curve
    assert curve.mean.min() < wide.mean.min() * (1 + 1e-3 * (shape[0] < 100) + 1e-9)
    assert_allclose(np.diff(np.log(curve.alphas), 2), 0, atol=1e-9)


@pytest.mark.parametrize("cv", ["loo", "gcv", 5])
@pytest.mark.parametrize("scale", [1e-100, 1e100])
def test_units_and_offsets_do_not_matter(cv, scale):
    X, y, weights = correlated(100, 4)
    expected = fr.ridge_cv(X, y, ALPHAS, cv=cv, sample_weight=weights).curve
    found = fr.ridge_cv(
        X + 1e7, y * scale, ALPHAS * 1e-9, cv=cv, sample_weight=weights * 1e-9
    ).curve
    assert_allclose(found.mean / scale**2, expected.mean, rtol=1e-7)
    assert_allclose(found.stderr / scale**2, expected.stderr, rtol=1e-6)


@pytest.mark.parametrize("cv", ["loo", "gcv", 3])
@pytest.mark.parametrize("p", [2, 20, 300])
def test_constant_data(cv, p):
    X, y, _ = correlated(12, max(p, 3))
    assert_allclose(fr.ridge_cv(X, np.full(12, 0.1), cv=cv).predict(X), 0.1)
    assert_allclose(fr.ridge_cv(np.full((12, p), 0.1), y, cv=cv).intercept, y.mean())


def test_an_iteration_that_stops_short_warns(monkeypatch):
    monkeypatch.setattr(Problem, "route", lambda *_, **__: "iterative")
    monkeypatch.setattr(lsqr, "MOST_ITERATIONS", 2)
    with pytest.warns(fr.ConvergenceWarning, match="relative gradient"):
        fr.ridge_cv(*correlated(30, 20)[:2], 5)


@pytest.mark.parametrize("shape", [(60, 5), (30, 300)])
def test_a_scorer_sees_the_predictions_of_refits(shape):
    X, y, weights = correlated(*shape)
    X, y = with_rare_levels(X, y)
    splits = list(fr.Folds(3).split(y))
    model = fr.RidgeCV(ALPHAS, cv=3, scoring="neg_mean_absolute_error")
    model.fit(X.assign(y=y, w=weights), "y", "w")
    found = held_out_residuals(partial(ridge_by_svd, alphas=ALPHAS), X, y, weights, splits)
    errors = [
        np.average(abs(r), 0, weights[test]) for r, (_, test) in zip(found, splits, strict=True)
    ]
    assert_allclose(-model.best_score_, np.mean(errors, axis=0).min())
    assert model.alpha_ == ALPHAS[np.mean(errors, axis=0).argmin()]


def test_the_one_standard_error_rule():
    X, y, _ = correlated(80, 10)
    found = fr.ridge_cv(X, y, cv=5, rule="1se")
    curve, best = found.curve, found.curve.mean.argmin()
    within = curve.alphas[curve.mean <= curve.mean[best] + curve.stderr[best]]
    assert found.alpha == within.max() > curve.alpha_min


@pytest.mark.parametrize(
    "options",
    [
        {"store_cv_results": True},
        {"scoring": "neg_mean_absolute_error"},
        {"scoring": "r2", "cv": model_selection.KFold(4)},
        {"scoring": "neg_mean_squared_error", "cv": model_selection.TimeSeriesSplit(3)},
    ],
)
def test_agrees_with_scikit_learn(options):
    X, y, _ = correlated(60, 12)
    alphas = [1, 300, 0.01, 10, 30]
    ours, theirs = (m.RidgeCV(alphas, **options).fit(X, y) for m in (fr, linear_model))
    for name in ["alpha_", "coef_", "intercept_", "best_score_", "cv_results_"]:
        assert_allclose(getattr(ours, name, 0), getattr(theirs, name, 0), rtol=1e-8)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"cv": "five"}, "cv must be one of"),
        ({"cv": "loo", "groups": np.arange(20)}, "groups whole"),
        ({"cv": 3, "store_residuals": True}, "only for leave-one-out"),
        ({"groups": np.r_[np.nan, 1:20]}, "no label in row 0"),
        ({"alphas": [np.inf]}, "alphas must be finite"),
    ],
)
def test_bad_arguments(options, message):
    with pytest.raises(ValueError, match=message):
        fr.ridge_cv(*correlated(20, 3)[:2], **options)


@pytest.mark.filterwarnings("ignore::fastreg.UnequalScalesWarning")
@parametrize_with_checks([fr.RidgeCV()])
def test_scikit_learn_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("scoring", ["r2", "neg_median_absolute_error"])
def test_each_target_is_scored_apart(scoring):
    X, y, _ = correlated(50, 8)
    Y = np.c_[y, np.random.default_rng(1).standard_normal(50)]
    options = {"alphas": ALPHAS[:-1], "scoring": scoring, "alpha_per_target": True}
    ours, theirs = fr.RidgeCV(**options).fit(X, Y), linear_model.RidgeCV(**options).fit(X, Y)
    for name in ("alpha_", "best_score_", "coef_"):
        assert_allclose(getattr(ours, name), getattr(theirs, name), rtol=1e-7)


def test_a_count_of_one_is_not_taken_for_the_penalty():
    with pytest.raises(ValueError, match=r"pass alphas=\[1\]"):
        fr.RidgeCV(alphas=1).fit(*correlated(50, 8)[:2])


@pytest.mark.parametrize("kind", [fr.RidgeCV, fr.LassoCV, fr.ElasticNetCV])
def test_routed_groups_reach_the_splitter_unasked(kind):
    X, y, _ = correlated(60, 4)
    groups, model = np.arange(60) % 6, kind(cv=model_selection.GroupKFold(2))
    with config_context(enable_metadata_routing=True):
        routed = make_pipeline(model).fit(X, y, groups=groups)[-1].alpha_
    assert routed == model.fit(X, y, groups=groups).alpha_


def test_a_splitter_takes_several_targets_by_name():
    X, y, _ = correlated(30, 3)
    frame, cv = pd.DataFrame(X, columns=list("abc")).assign(u=y, v=-y), model_selection.KFold(3)
    expected = fr.ridge_cv(X, np.c_[y, -y], cv=cv).curve.mean
    assert_allclose(fr.ridge_cv(frame, ["u", "v"], cv=cv).curve.mean, expected)
