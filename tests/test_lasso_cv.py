from functools import partial

import numpy as np
import pytest
import sklearn
from lasso_oracle import screen_however_small
from numpy.testing import assert_allclose, assert_array_equal
from reference_data import real
from refits import correlated, fold_errors, lasso_by_dual, ridge_by_svd, with_rare_levels
from scipy import sparse
from sklearn import linear_model, model_selection
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

import fastreg as fr
from fastreg.selection import fit as shared_steps

ALPHAS = np.array([30, 2, 0.3, 0.05])
SHAPES = [(90, 6), (36, 270)]


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("form", ["dense", "sparse", "levels"])
@pytest.mark.parametrize(
    "options",
    [{}, {"standardize": True}, {"fit_intercept": False, "standardize": True}, {"positive": True}],
    ids=str,
)
def test_k_fold_equals_refits(shape, form, options, monkeypatch):
    screen_however_small(monkeypatch)
    X, y, weights = correlated(*shape)
    weights[7] = 0
    X, y = with_rare_levels(X, y) if form == "levels" else (X, y)
    # Without an L2 part, the effects of all of a category's levels need not be unique.
    options = {**options, "l1_ratio": 0.7 if form == "levels" else 1}
    given = sparse.csr_array(X) if form == "sparse" else X
    found = fr.lasso_cv(given, y, ALPHAS, cv=3, sample_weight=weights, tol=1e-13, **options)
    fit = partial(lasso_by_dual, alphas=ALPHAS, **options)
    expected = fold_errors(fit, X, y, weights, fr.Folds(3).split(y))
    assert_allclose(found.curve.fold_errors, expected, rtol=1e-6)
    assert found.alpha == ALPHAS[expected.mean(axis=1).argmin()]
    refit = fr.lasso(X, y, found.alpha, sample_weight=weights, tol=1e-13, **options)
    assert_allclose(found.predict(X), refit.predict(X), atol=1e-6)


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize(
    "cv",
    [
        model_selection.GroupKFold(3),
        model_selection.TimeSeriesSplit(3, gap=2),
        model_selection.ShuffleSplit(5, test_size=0.3, random_state=0),
        "bootstrap",
        "loo",
    ],
    ids=lambda cv: str(cv)[:9],
)
def test_any_splitter(shape, cv, monkeypatch):
    if cv == "bootstrap":
        screen_however_small(monkeypatch)
    X, y, weights = correlated(*shape)
    rows, groups = np.arange(len(y)), None
    if cv == "bootstrap":
        draws = np.random.default_rng(0).choice(rows, (3, len(y)))
        cv = splits = [(train, np.setdiff1d(rows, train)) for train in draws]
    elif cv == "loo":
        splits = model_selection.LeaveOneOut().split(X)
    else:
        groups = np.array(list("qwertzuio"))[rows % 9] if "Group" in str(cv) else None
        splits = cv.split(X, y, groups)
    found = fr.lasso_cv(X, y, ALPHAS[1:3], cv=cv, groups=groups, sample_weight=weights, tol=1e-13)
    expected = fold_errors(partial(lasso_by_dual, alphas=ALPHAS[1:3]), X, y, weights, splits)
    assert_allclose(found.curve.fold_errors, expected, rtol=1e-6)


@pytest.mark.parametrize("function", [fr.lasso_cv, fr.ridge_cv])
def test_groups_stay_whole(function):
    """Each group is five copies of a row of noise, which can be predicted only by a leak."""
    random = np.random.default_rng(0)
    X, y = random.standard_normal((30, 40)).repeat(5, 0), random.standard_normal(30).repeat(5)
    assert function(X, y, groups=np.arange(150) // 5).curve.mean.min() > 0.7 * y.var()
    assert function(X, y, cv=10).curve.mean.min() < 0.01 * y.var()


@pytest.mark.parametrize("name", ["diabetes", "gasoline"])
def test_agrees_with_scikit_learn(name):
    frame = real(name)
    y = frame.pop("y" if name == "diabetes" else "octane").to_numpy()
    X = StandardScaler().fit_transform(frame)
    options = {"cv": model_selection.KFold(3), "alphas": 8, "eps": 0.05, "l1_ratio": [0.5, 1]}
    ours = fr.ElasticNetCV(**options, tol=1e-13).fit(X, y)
    theirs = linear_model.ElasticNetCV(**options, tol=1e-11, max_iter=10**6)
    if sklearn.__version__.startswith("1.6."):
        theirs.set_params(alphas=None, n_alphas=8)
    theirs.fit(X, y)
    for attribute in ["alphas_", "mse_path_", "alpha_", "l1_ratio_", "intercept_", "coef_"]:
        assert_allclose(getattr(ours, attribute), getattr(theirs, attribute), 1e-5, 1e-6)


@pytest.mark.parametrize("shape", SHAPES)
def test_the_relaxed_lasso_refits_each_fold_on_its_own_support(shape):
    X, y, weights = correlated(*shape)

    def relaxed(X, y, weights):
        coefs, intercepts = lasso_by_dual(X, y, weights, ALPHAS[1:3])
        for index, support in enumerate(coefs != 0):
            refit = ridge_by_svd(X[:, support], y, weights, [0])
            coefs[index, support], intercepts[index] = refit[0][0], refit[1][0]
        return coefs, intercepts

    found = fr.lasso_cv(X, y, ALPHAS[1:3], relax=[0, 1], cv=3, sample_weight=weights, tol=1e-13)
    expected = fold_errors(relaxed, X, y, weights, fr.Folds(3).split(y))
    assert_allclose(found.curves[1].fold_errors, expected, rtol=1e-6)
    assert found.relax == (expected.mean(axis=1).min() < found.curves[0].mean.min())


@pytest.mark.parametrize("shape", [(400, 6), (60, 270)])
@pytest.mark.parametrize("remember", [True, False])
def test_the_grid_grows_until_it_holds_the_minimum(shape, remember, monkeypatch):
    monkeypatch.setattr(shared_steps, "KEPT_BYTES", shared_steps.KEPT_BYTES * remember)
    random = np.random.default_rng(1)
    X = random.standard_normal(shape)
    y = 300 * X[:, 0] + X[:, 1] + 0.3 * random.standard_normal(len(X))
    curve = fr.lasso_cv(X, y, 20, cv=4).curve
    assert 20 <= curve.index_min < len(curve.alphas) - 1
    assert_allclose(np.diff(np.log(curve.alphas), 2), 0, atol=1e-9)
    assert_allclose(curve.mean, fr.lasso_cv(X, y, curve.alphas, cv=4).curve.mean, rtol=1e-3)
    assert len(fr.lasso_cv(X, y, 20, cv=4, eps=0.01).curve.alphas) == 20


@pytest.mark.parametrize("shape", [(200, 4), (60, 270)])
@pytest.mark.parametrize("trend", [0, 1e-6])
@pytest.mark.parametrize(
    "fit",
    [fr.lasso_cv, partial(fr.lasso_cv, l1_ratio=0.9), fr.ridge_cv],
    ids=["lasso", "net", "ridge"],
)
def test_the_grid_reaches_a_flag_beside_unix_seconds(shape, trend, fit):
    random = np.random.default_rng(2)
    X = 0.01 * random.standard_normal(shape)
    X[:, 0], X[:, 1] = 1.7e9 + random.uniform(0, 3e7, len(X)), random.integers(0, 2, len(X))
    y = trend * X[:, 0] + 5 * X[:, 1] + 0.3 * random.standard_normal(len(X))
    with pytest.warns(fr.UnequalScalesWarning):
        found = fit(X, y, 20, cv=4)
    assert_allclose(found.coef[1], 5, rtol=0.05)


def test_without_an_l1_part_it_is_ridge():
    X, y, _ = correlated(100, 6)
    curve = fr.lasso_cv(X, y, 30, l1_ratio=0, tol=1e-13).curve
    assert 0 < curve.index_min < len(curve.alphas) - 1
    assert_allclose(curve.mean, fr.ridge_cv(X, y, 90 * curve.alphas, cv=10).curve.mean, rtol=1e-6)


def test_a_summary_gives_the_same_choice():
    X, y, weights = correlated(200, 5)
    moments = fr.Moments.from_data(X, y, weights, folds=7)
    found, expected = fr.LassoCV().fit(moments), fr.LassoCV(cv=7).fit(X, y, weights)
    assert_allclose(found.mse_path_, expected.mse_path_)
    with pytest.raises(ValueError, match="folds=10"):
        fr.lasso_cv(fr.Moments.from_data(X, y))


@pytest.mark.parametrize("name", ["LassoCV", "ElasticNetCV", "RidgeCV"])
def test_a_stream_is_read_once_and_gets_ten_folds(name):
    X, y = with_rare_levels(*correlated(200, 5)[:2])
    batches = ((X[start : start + 37], y[start : start + 37]) for start in range(0, 200, 37))
    found, expected = getattr(fr, name)().fit(fr.scan(batches)), getattr(fr, name)(cv=10).fit(X, y)
    assert_allclose(found.result_.curve.fold_errors, expected.result_.curve.fold_errors, 1e-6)
    assert_allclose(found.predict(X), expected.predict(X))
    with pytest.raises(ValueError, match="needs the rows in memory"):
        getattr(fr, name)(cv="loo").fit(fr.scan([(X, y)]))


@pytest.mark.parametrize("name", ["LassoCV", "ElasticNetCV", "RidgeCV"])
def test_a_saved_model_keeps_its_curve(name, tmp_path):
    X, y, _ = correlated(60, 4)
    model = getattr(fr, name)(cv=fr.Folds(3, seed=2)).fit(X, y)
    model.save(tmp_path / "model")
    loaded = fr.load(tmp_path / "model")
    assert_array_equal(loaded.predict(X), model.predict(X))
    assert loaded.result_.curve.alpha_1se == model.result_.curve.alpha_1se


@pytest.mark.parametrize("shape", SHAPES)
def test_targets_share_the_penalty_of_their_mean_error(shape):
    X, y, _ = correlated(*shape)
    targets = np.c_[y, X[:, 4] + y[::-1]]
    found = fr.lasso_cv(X, targets, ALPHAS, cv=3)
    each = [fr.lasso_cv(X, target, ALPHAS, cv=3) for target in targets.T]
    assert_allclose(found.curve.mean, (each[0].curve.mean + each[1].curve.mean) / 2)
    assert_allclose(found.coef, [fit.path.coefs[found.curve.index_min] for fit in each])


@pytest.mark.parametrize("shape", SHAPES)
def test_units_offsets_and_dropped_rows_do_not_matter(shape):
    X, y, weights = correlated(*shape)
    train, test = np.arange(25), np.arange(25, len(y))
    expected = fr.lasso_cv(X, y, 9, cv=[(train, test)], sample_weight=weights, standardize=True)
    moved = np.vstack([(X + 1e5) * np.geomspace(1e-6, 1e6, shape[1]), X[:2] * [[np.nan], [5]]])
    found = fr.lasso_cv(
        moved,
        np.r_[y, 1, 1] * 1e-40,
        9,
        cv=[(np.r_[train, -1, -2], np.r_[test, -1, -2]), (train, [-1])],
        sample_weight=np.r_[weights, 1, 0] * 1e9,
        standardize=True,
        missing="drop",
    )
    assert found.n_dropped == 1
    assert_allclose(found.curve.mean * 1e80, expected.curve.mean, rtol=1e-6)
    assert_array_equal(found.coef != 0, expected.coef != 0)


@pytest.mark.parametrize("p", [3, 300])
def test_constant_data(p):
    X, y, _ = correlated(12, p)
    assert_allclose(fr.lasso_cv(X, np.full(12, 0.1)).predict(X), 0.1)
    assert_allclose(fr.lasso_cv(np.full((12, p), 0.1), y).intercept, y.mean())


def test_the_one_standard_error_rule_keeps_fewer_columns():
    X, y, _ = correlated(150, 30)
    least, simple = fr.LassoCV().fit(X, y), fr.LassoCV(rule="1se").fit(X, y)
    mean, errors = least.mse_path_.mean(axis=1), least.mse_path_.std(axis=1, ddof=1) / 10**0.5
    assert simple.alpha_ == least.alphas_[mean <= mean.min() + errors[mean.argmin()]].max()
    assert np.count_nonzero(simple.coef_) < np.count_nonzero(least.coef_)


def test_warnings():
    X, y, _ = correlated(40, 300)
    with pytest.warns(fr.ConvergenceWarning, match="duality gap"):
        fr.lasso_cv(X, y, [0.01], cv=2, max_iter=1)
    with pytest.warns(fr.UnequalScalesWarning, match="'x1' varies"):
        fr.lasso_cv(X[:, :3] * [1, 1e5, 1], y)


@pytest.mark.parametrize("p", [3, 300])
@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"alphas": 0}, "alphas"),
        ({"alphas": [-1]}, "alphas"),
        ({"l1_ratio": []}, "l1_ratio"),
        ({"l1_ratio": [0.5, 2]}, "l1_ratio"),
        ({"eps": 0}, "eps"),
        ({"rule": "best"}, "rule"),
        ({"cv": "gcv"}, "cv must be"),
        ({"cv": 30}, "only 20 sample"),
        ({"cv": [([], [1])]}, "no training row"),
        ({"cv": [([1, 2], [])]}, "no row that can be scored"),
        ({"groups": [1, 2]}, "groups has 2 rows"),
    ],
)
def test_bad_arguments(p, options, message):
    with pytest.raises(ValueError, match=message):
        fr.lasso_cv(*correlated(20, p)[:2], **options)


def test_in_a_pipeline_and_a_search():
    X, y, _ = correlated(90, 6)
    pipeline = make_pipeline(StandardScaler(), fr.ElasticNetCV(cv=3))
    search = model_selection.GridSearchCV(pipeline, {"elasticnetcv__rule": ["min", "1se"]}, cv=2)
    assert search.fit(X, y).best_score_ > 0.5


@pytest.mark.filterwarnings("ignore::fastreg.UnequalScalesWarning")
@parametrize_with_checks([fr.LassoCV(), fr.ElasticNetCV(l1_ratio=[0.5, 1], cv=3)])
def test_scikit_learn_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("l1_ratio", [0, 0.5, [0.1, 0.9]], ids=str)
@pytest.mark.parametrize(
    ("x_unit", "y_unit", "standardize"),
    [(1, 1e6, False), (1e-8, 1, False), (1e5, 1e14, True), (1, 1e-12, False)],
)
@pytest.mark.parametrize("shape", [(60, 30), (40, 260)])
def test_the_grid_finds_the_l2_part_in_any_units(shape, x_unit, y_unit, standardize, l1_ratio):
    random = np.random.default_rng(0)
    X = random.standard_normal(shape) + random.standard_normal((shape[0], 1))
    y = X.mean(axis=1) + 0.3 * random.standard_normal(len(X))
    options = {"cv": 3, "standardize": standardize}
    found = fr.lasso_cv(X * x_unit, y * y_unit, 10, l1_ratio=l1_ratio, **options)
    # In such units, one part of the penalty is all that counts.
    is_lasso = y_unit < 1 and l1_ratio != 0
    limit = (fr.lasso_cv if is_lasso else fr.ridge_cv)(X, y, **options).curve.mean.min()
    assert found.curve.mean.min() / y_unit**2 == pytest.approx(limit, rel=0.1)


@pytest.mark.parametrize("cause", ["alike columns", "offset", "standardized"])
def test_the_grid_grows_past_a_level_stretch_to_least_squares(cause):
    random = np.random.default_rng(0)
    Z = random.standard_normal((80, 5))
    X = Z[:, 1:] + 1e5 if cause == "offset" else Z[:, :1] + 1e-3 * Z[:, 1:]
    y = 5 * X[:, 0] / X[:, 0].max() + Z[:, 1] - Z[:, 2] + 0.1 * random.standard_normal(80)
    centre = cause != "offset"
    found = fr.lasso_cv(X, y, fit_intercept=centre, standardize=cause == "standardized")
    fit = partial(ridge_by_svd, alphas=np.zeros(1), fit_intercept=centre)
    plain = fold_errors(fit, X, y, np.ones(80), fr.Folds(10).split(y)).mean()
    assert found.curve.mean.min() < 1.05 * plain < 0.02


@pytest.mark.parametrize("p", [6, 270])
@pytest.mark.parametrize("cause", ["relax", "penalty_factor"])
def test_the_grid_grows_past_one_dominant_column(cause, p):
    random = np.random.default_rng(0)
    X = random.standard_normal((60, p))
    y = (1e4 if cause == "relax" else 1) * X[:, 0] + X[:, 1] + 0.1 * random.standard_normal(60)
    options = {cause: 1 if cause == "relax" else np.r_[1e-9, np.ones(p - 1)]}
    assert fr.lasso_cv(X, y, 20, cv=3, **options).coef[1] == pytest.approx(1, abs=0.1)
