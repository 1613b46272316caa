"""The chosen model, invariances, limits of time, and bad arguments."""

import itertools
import signal
import sys
import threading

import fresh_process
import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose
from oracles import assert_same_fit, by_svd
from scipy import sparse
from subset_oracles import subset_problem, with_categories

import fastreg as fr
from fastreg.linear.subsets import clock, exact

METHODS = ["exhaustive", "forward", "backward", "stepwise"]


def hard_problem(p, n=300):
    rng = np.random.default_rng(0)
    X = rng.standard_normal((n, p)) + rng.standard_normal((n, 1))
    return X, X[:, ::2].sum(axis=1) + rng.standard_normal(n)


def test_the_chosen_model_is_an_ordinary_fit():
    X, y = subset_problem("independent", 8, seed=0)
    weights = np.linspace(1, 2, len(y))
    found = fr.best_subset(X, y, weights)
    columns, best = list(found.chosen.columns), found.best
    expected = by_svd(X[:, columns], y, weights)
    assert type(best) is fr.OLSResult
    assert_same_fit(best, expected)
    assert best.names == tuple(f"x{j}" for j in columns)
    for rows in (X, X[:, columns], X.tolist(), sparse.csr_array(X), pd.DataFrame(X)):
        assert_allclose(best.predict(rows), expected.intercept + X[:, columns] @ expected.coef)
    plain = fr.ols(X[:, columns], y, weights)
    assert_allclose(best.predict(X, "prediction"), plain.predict(X[:, columns], "prediction"))
    assert best.influence(X, y, weights).leverage.sum() == pytest.approx(len(columns) + 1)
    assert "ignore the selection" in " ".join(str(best.summary()).split())
    with pytest.raises(ValueError, match="expecting 8"):
        best.predict(X[:, :7])


def test_scores_are_those_of_the_fits():
    X, y, _, _ = with_categories(0)
    found = fr.best_subset(X, y, np.linspace(1, 2, len(y)), categorical=[1, 4, 7])
    for size in found.subsets:
        fit = found.model(size)
        cp = fit.rss / found.model(10).sigma ** 2 - len(y) + 2 * (fit.rank + 1)
        expected = {"aic": fit.aic, "bic": fit.bic, "adjr2": fit.r2_adj, "cp": cp, "r2": fit.r2}
        assert {name: found.scores(name)[size] for name in expected} == pytest.approx(expected)


@pytest.mark.parametrize("library", [pd, pl])
def test_frames_need_only_the_chosen_columns(library):
    X, y, _, _ = with_categories(1)
    data = {"u": X[:, 0], "kind": [f"k{v:.0f}" for v in X[:, 4]], "gaps": X[:, 2] * np.nan}
    frame = library.DataFrame({**data, "v": X[:, 3], "y": y})
    found = fr.best_subset(
        frame, "y", size=2, force="kind", exclude="gaps", reference={"kind": "k3"}
    )
    assert "kind[k3]" not in found.best.names
    assert "kind[k0]" in found.best.names
    chosen = frame[list(found.chosen.names)[::-1]]
    assert_allclose(found.predict(chosen), fr.ols(chosen, y).predict(chosen))


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("y_is_constant", [False, True])
def test_no_column_at_all_can_be_best(method, y_is_constant):
    X = np.random.default_rng(1).standard_normal((200, 7))
    y = np.full(200, 0.1) if y_is_constant else np.random.default_rng(2).standard_normal(200)
    found = fr.best_subset(X, y, method=method)
    assert found.size == 0
    assert_allclose(found.predict(X), y.mean())
    assert_allclose(found.predict(pd.DataFrame(X)), y.mean())
    assert "(intercept)" in str(found.best.summary())
    assert "*    0" in str(found)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("kind", ["correlated", "duplicate", "aliased"])
def test_units_offsets_and_row_order_change_nothing(method, kind):
    X, y = subset_problem(kind, 12, seed=6)
    expected = fr.best_subset(X, y, method=method)
    order = np.random.default_rng(0).permutation(len(y))
    moved = (X + 1e4) * 10.0 ** np.linspace(-90, 90, 12)
    found = fr.best_subset(moved[order], 1e-50 * y[order], method=method)
    assert (found.subsets, found.size) == (expected.subsets, expected.size)


@pytest.mark.parametrize("criterion", [None, "aic", "cp"])
def test_frequency_weights_are_repeated_rows(criterion):
    X, y = subset_problem("chain", 8, seed=3)
    counts = np.arange(len(y)) % 4
    found = fr.best_subset(X, y, counts, criterion=criterion, weight_type="frequency")
    expected = fr.best_subset(X.repeat(counts, 0), y.repeat(counts), criterion=criterion)
    assert found.scores() == pytest.approx(expected.scores())
    assert_same_fit(found.best, expected.best)


def test_any_number_of_threads_gives_one_answer(monkeypatch):
    monkeypatch.setattr(exact, "LARGEST_BUDGET", 1e5)
    X, y = hard_problem(28)
    X[:, 5], X[:, 9] = X[:, 0], X[:, 2] + X[:, 4]
    moments, answers = fr.Moments.from_data(X, y), []
    for count in (1, 2, 7):
        monkeypatch.setenv("FASTREG_NUM_THREADS", str(count))
        answers.append(fr.best_subset(moments, n_best=3).ranked)
    assert answers[0] == answers[1] == answers[2]


@pytest.mark.parametrize("n_checks", [0, 10, 15])
def test_a_stopped_search_bounds_the_optimum(n_checks, monkeypatch):
    X, y = hard_problem(36)
    optimum = fr.best_subset(X, y)
    monkeypatch.setattr(exact, "LARGEST_BUDGET", 1e5)
    monkeypatch.setattr(clock, "monotonic", itertools.count().__next__)
    with pytest.warns(fr.ConvergenceWarning, match="time limit"):
        found = fr.best_subset(X, y, time_limit=2 * n_checks)
    assert not found.optimal
    assert "not proven" in repr(found)
    assert optimum.rss_bounds == optimum.rss
    for size, least in optimum.rss.items():
        assert found.rss_bounds[size] <= least * (1 + 1e-9) <= found.rss[size] * (1 + 2e-9)
        assert found.rss_bounds[size] >= found.rss[size] * (1 - found.gap - 1e-9)


@pytest.mark.parametrize(("progress", "terminal"), [(None, True), (None, False), (False, True)])
def test_progress_goes_only_to_a_terminal(progress, terminal, monkeypatch, capsys):
    monkeypatch.setattr(clock, "FIRST_REPORT_SECONDS", 0)
    monkeypatch.setattr(clock, "REPORT_SECONDS", 0)
    monkeypatch.setattr(sys.stderr, "isatty", lambda: terminal)
    fr.best_subset(*hard_problem(20), progress=progress)
    assert ("branches open" in capsys.readouterr().err) == (progress is None and terminal)


def test_ctrl_c_ends_an_endless_search():
    threading.Timer(0.3, signal.raise_signal, [signal.SIGINT]).start()
    with pytest.raises(KeyboardInterrupt):
        fr.best_subset(*hard_problem(150), time_limit=None)
    assert fr.best_subset(*hard_problem(10)).optimal


def test_the_search_does_not_import_scikit_learn():
    script = """
        import sys, numpy, fastreg
        X = numpy.vander(numpy.arange(20.0), 5)
        fastreg.best_subset(X[:, 1:], X[:, 0], cv=3).best
        print("sklearn" in sys.modules)
    """
    assert fresh_process.run(script) == "False"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"method": "lasso"}, "method must be one of"),
        ({"criterion": "r2"}, "criterion must be one of"),
        ({"criterion": "bic", "cv": 5}, "holds no rows out"),
        ({"criterion": "validation"}, "needs validation="),
        ({"cv": 3, "validation": (np.ones((2, 6)), [1, 2])}, "not both"),
        ({"validation": (np.ones((2, 5)), [1, 2])}, "validation: X has 5 columns"),
        ({"validation": (np.full((2, 6), np.nan), [1, 2])}, "validation: .*NaN"),
        ({"scoring": "r2"}, 'need method="forward"'),
        ({"size": 7}, "size must be a whole number, from 0 to 6"),
        ({"size": 2, "criterion": "bic"}, "size fixes the choice"),
        ({"max_size": 1, "force": [0, 1]}, "max_size must be a whole number, at least 2"),
        ({"max_size": 2.5}, "max_size must be a whole number"),
        ({"n_best": 0}, "n_best must be"),
        ({"force": ["x9"]}, "force: X has no column"),
        ({"force": 1, "exclude": [1]}, "'x1' is in force and exclude"),
        ({"exclude": range(6)}, "leaves no column"),
        ({"time_limit": -1}, "time_limit must be"),
        ({"reference": {0: 1}}, "has no level"),
    ],
)
def test_bad_arguments(options, message):
    with pytest.raises(ValueError, match=message):
        fr.best_subset(*subset_problem("independent", 6, seed=0), **options)


def test_bad_data():
    X, y = subset_problem("wide", 9, seed=0)
    with pytest.raises(ValueError, match="y has 2 columns"):
        fr.best_subset(X, X[:, :2])
    with pytest.raises(ValueError, match="cannot determine"):
        fr.best_subset(X, y, method="backward")
    with pytest.raises(ValueError, match="noise variance"):
        fr.best_subset(X, y, criterion="cp")
    with pytest.raises(ValueError, match="limited to 1,000"):
        fr.best_subset(np.ones((6, 1001)), y)
    X[2, 7] = np.inf
    with pytest.raises(ValueError, match=r"x7|column 7"):
        fr.best_subset(X, y, exclude=[0, 1])
