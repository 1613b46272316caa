"""Every model survives `save` and `load`, and files of every format version still open."""

import json
import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from saved_models import CODE, ESTIMATORS, FOLDER, FRAME, MODELS, X, Y, fitted, readings
from sklearn.base import BaseEstimator, clone

import fastreg as fr
from fastreg.storage.archive import FORMAT_VERSION
from fastreg.storage.kinds import MODULES, class_named


@pytest.mark.parametrize("name", MODELS)
def test_round_trip(name, tmp_path):
    model = fitted(name)
    model.save(tmp_path / "model")
    loaded = fr.load(tmp_path / "model", **CODE.get(name, {}))
    assert type(loaded) is type(model)
    assert repr(loaded) == repr(model)
    assert_allclose(readings(name, loaded), readings(name, model), rtol=1e-12, atol=1e-300)
    assert_array_equal(readings(name, pickle.loads(pickle.dumps(loaded))), readings(name, loaded))
    if isinstance(model, BaseEstimator):
        assert {key for key in vars(model) if key.endswith("_")} <= vars(loaded).keys()
        assert repr(clone(loaded)) == repr(model)


@pytest.mark.parametrize("path", sorted(FOLDER.glob("*/*.fastreg")), ids=lambda path: path.stem)
def test_kept_files_open(path):
    expected = json.loads(path.with_name("readings.json").read_text())[path.stem]
    model = fr.load(path, **CODE.get(path.stem, {}))
    assert_allclose(readings(path.stem, model), expected, rtol=1e-7, atol=1e-10)


def test_the_lists_are_complete():
    public = {name: getattr(fr, name) for name in fr.__all__}
    classes = {name: value for name, value in public.items() if isinstance(value, type)}
    assert {n for n, c in classes.items() if issubclass(c, BaseEstimator)} == ESTIMATORS.keys()
    assert {n for n, c in classes.items() if hasattr(c, "save")} <= MODULES.keys()
    assert [class_named(name).__name__ for name in MODULES] == list(MODULES)
    kept = {path.stem for path in (FOLDER / f"version_{FORMAT_VERSION}").glob("*.fastreg")}
    assert kept == MODELS.keys()


def test_code_that_a_model_needs_is_asked_for(tmp_path):
    fitted("own_basis").save(tmp_path / "model")
    with pytest.raises(ValueError, match=r"load\(path, basis=\.\.\.\)"):
        fr.load(tmp_path / "model")


@pytest.mark.parametrize("p", [2, 600])
def test_partial_fit_goes_on_after_loading(p, tmp_path):
    rows = np.resize(X, (60, p))
    fr.Ridge().partial_fit(rows[:20], Y[:20]).partial_fit(rows[20:25], Y[20:25]).save(
        tmp_path / "m"
    )
    model = fr.load(tmp_path / "m").partial_fit(rows[25:], Y[25:])
    assert_allclose(model.predict(rows), fr.ridge(rows, Y).predict(rows))


def test_moments_go_on_after_loading(tmp_path):
    fr.Moments(3).update(FRAME[:25], Y[:25]).save(tmp_path / "m")
    moments = fr.load(tmp_path / "m").update(FRAME[25:], Y[25:])
    assert fr.ridge_cv(moments).alpha == pytest.approx(fr.ridge_cv(FRAME, Y, cv=3).alpha)


def test_assigned_coefficients_are_kept(tmp_path):
    model = fr.Ridge().fit(X, Y)
    model.coef_, model.intercept_ = np.array([1.0, 0.0]), 2.0
    model.save(tmp_path / "m")
    assert_allclose(fr.load(tmp_path / "m").predict(X), 2 + X[:, 0])
