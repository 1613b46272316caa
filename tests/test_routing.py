"""scikit-learn's metadata routing reaches every estimator."""

import pytest
from oracles import assert_close, problem
from sklearn import config_context
from sklearn.pipeline import make_pipeline

import fastreg as fr

ESTIMATORS = [name for name in fr.__all__ if hasattr(getattr(fr, name), "fit")]


@pytest.fixture(autouse=True)
def routing():
    with config_context(enable_metadata_routing=True):
        yield


@pytest.mark.parametrize("name", ESTIMATORS)
def test_a_pipeline_hands_over_the_weights(name):
    X, y, weights = problem(60, 2)
    kind = getattr(fr, name)
    routed = make_pipeline(kind().set_fit_request(sample_weight=True))
    expected = kind().fit(X, y, sample_weight=weights).predict(X)
    assert_close(routed.fit(X, y, sample_weight=weights).predict(X), expected)


@pytest.mark.parametrize("name", [n for n in ESTIMATORS if hasattr(getattr(fr, n), "partial_fit")])
def test_partial_fit_can_ask_for_weights(name):
    model = getattr(fr, name)().set_partial_fit_request(sample_weight=True)
    assert model.get_metadata_routing().consumes("partial_fit", ["sample_weight"])
