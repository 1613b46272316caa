"""Problems for the GLM, Huber and quantile tests."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy.special import expit

FAMILIES = ["gaussian", "binomial", "poisson", "gamma"]


@pytest.fixture
def sampling(monkeypatch):
    """Start from a sample even on a few thousand rows."""
    monkeypatch.setattr("fastreg.iterative.convex.survey.WORK_WORTH_A_SAMPLE", 0)


def draw(family, links, random):
    if family == "gaussian":
        return links + random.standard_normal(len(links))
    if family == "binomial":
        return (random.random(len(links)) < expit(links)).astype(float)
    if family == "poisson":
        return random.poisson(np.exp(links)).astype(float)
    if family == "gamma":
        return random.gamma(3, np.exp(links) / 3)
    return links + random.standard_t(2, len(links))


def problem(family="heavy tails", n=300, p=4, seed=0):
    random = np.random.default_rng(seed)
    X = random.standard_normal((n, p)) + 0.3 * random.standard_normal((n, 1))
    return X, draw(family, 0.3 + X @ random.uniform(-1, 1, p) / np.sqrt(p), random)


def claims(family="poisson", n=400, seed=0):
    """A frame, and its design with the first region as the reference."""
    random = np.random.default_rng(seed)
    table = pd.DataFrame(
        {
            "age": random.uniform(20, 70, n),
            "region": np.sort(random.choice(["east", "north", "west"], n)),
            "exposure": random.uniform(-1, 1, n),
            "w": random.uniform(0.5, 2, n),
        }
    )
    design = np.column_stack([table.age, table.region == "north", table.region == "west"])
    links = design @ [0.02, 0.5, -0.4] - 0.7 + table.exposure.to_numpy()
    return table.assign(y=draw(family, links, random)), design


def parameters(fit):
    return np.r_[fit.intercept, fit.coef]


STATSMODELS = {
    "gaussian": sm.families.Gaussian,
    "binomial": sm.families.Binomial,
    "poisson": sm.families.Poisson,
    "gamma": lambda: sm.families.Gamma(sm.families.links.Log()),
}


def by_statsmodels(X, y, family, intercept=True, **options):
    X = np.column_stack([np.ones(len(X)), X]) if intercept else X
    model = sm.GLM(np.asarray(y), X, STATSMODELS[family](), **options)
    use_t = family in ("gaussian", "gamma")
    return model.fit(tol=1e-12, tol_criterion="params", use_t=use_t)
