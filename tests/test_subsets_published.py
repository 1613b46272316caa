"""Hitters, from ISLR chapter 6, and prostate, from ESL table 3.3."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from reference_data import real

import fastreg as fr

BEST_R2 = """0.3214501 0.4252237 0.4514294 0.4754067 0.4908036 0.5087146 0.5141227 0.5285569
0.5346124 0.5404950 0.5426153 0.5436302 0.5444570 0.5452164 0.5454692 0.5457656 0.5459518 0.5460945
0.5461159"""
FORWARD = """CRBI Hits PutOuts Division AtBat Walks CWalks CRuns CAtBat Assists League Runs Errors
HmRun CHits RBI NewLeague Years CHmRun"""
BACKWARD = "CRuns Hits PutOuts AtBat Walks Division CWalks CRBI"
BEST_7 = {"Hits", "Walks", "CAtBat", "CHits", "CHmRun", "Division", "PutOuts"}


def on_hitters(**options):
    return fr.best_subset(real("hitters"), "Salary", missing="drop", **options)


def test_hitters_best_of_each_size():
    found = on_hitters()
    assert_allclose(list(found.r2.values())[1:], np.array(BEST_R2.split(), float), atol=5e-8)
    assert set(found.names[7]) == BEST_7
    assert "Division[W]" in str(found.summary())
    band = found.predict(real("hitters"), interval="prediction")
    assert (band.lower < found.predict(real("hitters"))).all()
    assert (found.best.n_obs, found.best.n_dropped) == (263, 59)
    assert found.best.names == ("AtBat", "Hits", "Walks", "CRBI", "Division[W]", "PutOuts")
    expected = [91.5117981, -1.8685892, 7.6043976, 3.6976468, 0.6430169, -122.9515338, 0.2643076]
    assert_allclose([found.best.intercept, *found.best.coef], expected, rtol=0, atol=5e-8)


@pytest.mark.parametrize(("criterion", "size"), [("bic", 6), ("cp", 10), ("adjr2", 11)])
def test_hitters_size_chosen(criterion, size):
    assert on_hitters(criterion=criterion).size == size
    assert on_hitters().best_by(criterion).size == size


@pytest.mark.parametrize(
    ("method", "order"),
    [("forward", FORWARD.split()), ("backward", BACKWARD.split() + FORWARD.split()[8:])],
)
def test_hitters_greedy_orders(method, order):
    found = on_hitters(method=method)
    assert [set(found.names[size]) for size in range(20)] == [set(order[:k]) for k in range(20)]
    assert set(found.names[7]) != BEST_7
    assert not found.optimal


def test_prostate_best_two():
    data = real("prostate")
    X = data.drop(columns=["lpsa", "train"])
    X = (X - X.mean()) / X.std()
    train = data["train"].astype(str).str.startswith("T")
    best = fr.best_subset(X[train], data["lpsa"][train], size=2).best
    assert best.names == ("lcavol", "lweight")
    assert_allclose([best.intercept, *best.coef], [2.477, 0.740, 0.316], atol=5e-4)
    error = np.mean((best.predict(X[~train]) - data["lpsa"][~train]) ** 2)
    assert error == pytest.approx(0.492, abs=5e-4)
