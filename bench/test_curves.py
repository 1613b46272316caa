import numpy as np
import pytest
from rivals_r import require_r, run_r
from sklearn import linear_model
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PolynomialFeatures, SplineTransformer
from survey.cases import within

import fastreg as fr


def waves(n, p):
    random = np.random.default_rng(0)
    X = random.uniform(0, 1, (n, p))
    shapes = np.sin(7 * X[:, 0]), *((2 * X[:, 1:] - 1) ** np.arange(1, p)).T
    return X, sum(shapes) + 0.5 * random.standard_normal(n)


agree = within(1e-6)


@pytest.mark.parametrize(("mean", "target"), [(0, 20), (20, None)])
def test_second_degree(race, tiny, limit, mean, target):
    """The limit counts the distinct monomials. Far from zero, the powers are nearly collinear."""
    random = np.random.default_rng(0)
    X = random.standard_normal((500 if tiny else 1_000_000, 10))
    y = X[:, 0] * X[:, 1] + X[:, 2] + random.standard_normal(len(X))
    X += mean
    ours = fr.PolynomialRegression(2, fr.Ridge())
    theirs = make_pipeline(
        PolynomialFeatures(2, include_bias=False, order="F"), linear_model.Ridge(copy_X=False)
    )
    race(
        f"degree 2 with ridge, 1,000,000 x 10{f' about {mean}' * bool(mean)}",
        lambda: ours.fit(X, y).coef_,
        {"scikit-learn `PolynomialFeatures` and `Ridge`": lambda: theirs.fit(X, y)[-1].coef_},
        agree,
        target,
        limit(X.nbytes, len(X) * 2 * (1001 + 67)),
    )


@pytest.mark.parametrize("n", [200, 1_000_000])
def test_one_column(race, tiny, n):
    X, y = waves(200 if tiny else n, 1)
    x = X[:, 0]
    race(
        f"`polynomial` of degree 10, {n:,} points",
        lambda: fr.polynomial(x, y, 10).predict(x[:50]),
        {"NumPy `Chebyshev.fit`": lambda: np.polynomial.Chebyshev.fit(x, y, 10)(x[:50])},
        agree,
    )


def test_b_splines(race, tiny):
    X, y = waves(500 if tiny else 1_000_000, 4)
    ours = fr.BasisRegression(fr.basis.BSpline(20, knots="uniform"))
    theirs = make_pipeline(
        SplineTransformer(18, include_bias=False), linear_model.Ridge(1e-12, copy_X=False)
    )
    race(
        "B-spline basis, 1,000,000 rows, 4 columns of 20",
        lambda: ours.fit(X, y).predict(X[:50]),
        {"scikit-learn `SplineTransformer`": lambda: theirs.fit(X, y).predict(X[:50])},
        agree,
    )


@pytest.mark.parametrize(
    ("n", "p", "function", "target"), [(1_000_000, 4, "bam", 20), (200, 1, "gam", None)]
)
def test_penalised_splines(race, tiny, limit, n, p, function, target):
    require_r("mgcv")
    X, y = waves(200 if tiny else n, p)
    size = 8 if tiny else 20

    def close(ours, theirs):
        """The knots differ a little, and bam rounds x."""
        gap = np.sqrt(np.mean((ours - theirs) ** 2))
        assert gap < (0.05 if len(y) < 1000 else 0.005)
        return f"fits differ by {gap / 0.5:.1%} of the noise"

    name = "R mgcv `bam(discrete=TRUE)`" if function == "bam" else "R mgcv `gam`"
    race(
        f"splines by REML, {n:,} rows, {p} x 20 functions",
        lambda: fr.SplineRegression(size).fit(X, y).predict(X[:200]),
        {name: lambda: run_r("mgcv.R", np.c_[X, y], p, size, fr.get_num_threads(), function)},
        close,
        target,
        limit(X.nbytes + y.nbytes) if target else None,
    )
