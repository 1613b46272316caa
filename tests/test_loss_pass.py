import numpy as np
import pytest
from convex_data import claims, problem
from numpy.testing import assert_allclose
from scipy import sparse

from fastreg.iterative.convex.rows import Rows
from fastreg.iterative.convex.setting import Setting
from fastreg.iterative.convex.space import Whitened
from fastreg.iterative.glm.families import FAMILIES
from fastreg.iterative.glm.solver import Deviance
from fastreg.iterative.huber import Concomitant
from fastreg.iterative.losses import Loss
from fastreg.iterative.quantile.reduction import Rounded
from fastreg.kernels.glm.curvature import Cholesky

pytestmark = pytest.mark.kernels

LOSSES = {
    Loss("squared"): "gaussian",
    Loss("absolute"): "gaussian",
    Loss("quantile", 0.3): "gaussian",
    Loss("huber", 0.8): "gaussian",
    Loss("logistic"): "binomial",
    Loss("poisson"): "poisson",
    Loss("gamma"): "gamma",
}
STORAGE = {
    "C": np.ascontiguousarray,
    "Fortran": np.asfortranarray,
    "float32": lambda X: X.astype(np.float32),
    "strided": lambda X: np.repeat(X, 2, axis=1)[:, ::2],
    "sparse": sparse.csr_array,
    "very sparse": sparse.csr_array,
}


@pytest.mark.parametrize("shape", [(1, 1), (37, 3), (600, 8), (1001, 13), (530, 50), (9000, 70)])
@pytest.mark.parametrize("storage", STORAGE)
def test_pass_equals_numpy(storage, shape):
    random = np.random.default_rng(0)
    for index, (loss, family) in enumerate(LOSSES.items()):
        X, y = problem(family, *shape)
        X = X.astype(np.float32).astype(float)
        X *= storage != "very sparse" or abs(X) > 2.5
        weights = random.integers(0, 3, len(y)) + (np.arange(len(y)) == 0) if index % 2 else None
        offsets = random.uniform(-1, 1, len(y)) if index % 3 else None
        shift = np.r_[0, random.uniform(-1, 1, shape[1]) * ("sparse" not in storage)]
        coef = random.uniform(-1, 1, len(shift)) / len(shift)
        rows = np.column_stack([np.ones(len(y)), X]) - shift
        links = rows @ coef + (0 if offsets is None else offsets)
        values, slopes, bends = loss.terms(links, y, weights)
        if weights is not None:
            X[weights == 0] = np.nan
        batch = Rows.read(STORAGE[storage](X), y, weights, None, "error", offsets).batch
        for curved in (False, True):
            totals = batch.sweep(loss, shift, coef, curved)
            assert totals.value == pytest.approx(values.sum(), rel=1e-12)
            assert_allclose(totals.gradient, slopes @ rows, atol=1e-12 * len(y))
        bordered = np.column_stack([rows, y - links])
        assert_allclose(
            np.tril(totals.products - bordered.T * bends @ bordered), 0, atol=1e-12 * len(y)
        )


def assert_derivatives(objective, z):
    point, step = objective.at(z, True), 1e-6
    for j, move in enumerate(step * np.eye(len(z))):
        ahead, behind = objective.at(z + move, False), objective.at(z - move, False)
        slope = (ahead.value - behind.value) / (2 * step)
        assert point.gradient[j] == pytest.approx(slope, rel=1e-6, abs=1e-6)
        bends = (ahead.gradient - behind.gradient) / (2 * step)
        assert_allclose(point.hessian[j], bends, rtol=1e-6, atol=1e-5)


@pytest.mark.parametrize("model", [*FAMILIES, "huber", "rounded quantile"])
@pytest.mark.parametrize("is_delicate", [None, False, True])
@pytest.mark.parametrize("fit_intercept", [True, False])
def test_derivatives_equal_finite_differences(model, is_delicate, fit_intercept):
    table, _ = claims(model)
    offset = "exposure" if model in FAMILIES else None
    rows = Rows.read(table, "y", "w", None, "error", offset)
    setting = Setting(0.1, fit_intercept, False, None, "average")
    found = setting.survey(rows)
    space = setting.space(found)
    if is_delicate is not None:
        space = Whitened(found, space.first_fit)
        space.is_delicate = is_delicate
    z = np.random.default_rng(1).uniform(-0.3, 0.3, space.size)
    if model == "huber":
        assert_derivatives(
            Concomitant(rows, space, 1.35, found.weight, space.ridge, 1e-8), np.r_[z, 1]
        )
    elif model in FAMILIES:
        assert_derivatives(Deviance(rows, space, FAMILIES[model], 1, space.ridge), z)
    else:
        assert_derivatives(Rounded(rows.batch, space, 0.2, space.ridge), z)


@pytest.mark.parametrize("size", [1, 9, 70])
def test_a_factor_follows_the_bfgs_formula(size):
    random = np.random.default_rng(0)
    rows, step = random.standard_normal((2, 2 * size, size)), random.standard_normal(size)
    matrix, change = rows[0].T @ rows[0], rows[1].T @ rows[1] @ step
    factor, moved = Cholesky(matrix), matrix @ step
    factor.update(step, change)
    matrix += np.outer(change, change) / (change @ step) - np.outer(moved, moved) / (moved @ step)
    assert_allclose(factor.root.T @ factor.root, matrix, atol=1e-10)
    assert_allclose(factor.solve(change), step)
    assert_allclose(factor.inverse_root() @ factor.root, np.eye(size), atol=1e-12)
