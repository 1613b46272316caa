"""Every type, layout and size of array gives the answer of its float64 copy."""

import gc
import weakref

import numpy as np
import pytest
from oracles import assert_close, assert_same_fit, assert_solution, by_svd, least_norm, problem
from scipy import sparse

import fastreg as fr

pytestmark = pytest.mark.kernels


def unaligned(values):
    copy = np.empty(values.nbytes + 1, np.uint8)[1:].view(values.dtype).reshape(values.shape)
    copy[...] = values
    return copy


def in_records(values):
    records = np.zeros(values.shape, [("flag", "u1"), ("value", values.dtype)])
    records["value"] = values
    return records["value"]


LAYOUTS = {
    "C": np.ascontiguousarray,
    "F": np.asfortranarray,
    "row gaps": lambda a: a.repeat(3, axis=0)[::3],
    "column gaps": lambda a: a.repeat(2, axis=-1)[..., ::2],
    "F with gaps": lambda a: np.asfortranarray(a.repeat(2, axis=0))[::2],
    "rows reversed": lambda a: a[::-1].copy()[::-1],
    "all reversed": lambda a: np.flip(np.flip(a).copy()),
    "swapped bytes": lambda a: a.astype(a.dtype.newbyteorder()),
    "unaligned": unaligned,
    "in records": in_records,
}


def check(X, y, weights):
    fit, expected = fr.ols(X, y, weights), by_svd(X, y, weights)
    assert_same_fit(fit, expected, 1e-9)
    assert_close(fit.predict(X), np.asarray(X, np.float64) @ expected.coef + expected.intercept)


@pytest.mark.parametrize("dtype", "efdgbhilqBHILQ?O")
def test_types_in_every_layout(dtype):
    X, y, weights = problem(77, 5)
    if dtype == "?":
        X, y, weights = X > 0, y > np.median(y), weights > 0.5
    elif np.dtype(dtype).kind in "iu":
        limits = np.iinfo(dtype)
        X, y = (np.interp(a, [-20, 20], [float(limits.min), float(limits.max)]) for a in (X, y))
    arrays = [values.astype(dtype) for values in (X, y, weights)]
    for layout in [np.asarray] if dtype == "O" else LAYOUTS.values():
        check(*map(layout, arrays))


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("dtype", "fd")
def test_layouts_in_the_threaded_pass(layout, dtype):
    check(*(LAYOUTS[layout](values.astype(dtype)) for values in problem(20_011, 13)))


@pytest.mark.parametrize("p", [*range(1, 19), 23, 24, 25, 39, 40, 41, 65, 203])
def test_widths_around_the_tile_sizes(p):
    small, large = 2 * p + 5, max(2_200_000 // (p + 1) // (p + 3), 3 * p) + 7
    for n in (small, large):
        X, y, weights = problem(n, p, seed=p)
        check(X, y, weights if p % 2 else None)


@pytest.mark.parametrize("n", [*range(1, 20), 31, 32, 33, 63, 64, 65, 511, 512, 513, 1025])
def test_lengths_around_the_block_sizes(n):
    X, y, weights = problem(n, 3, seed=n)
    for solver in ("auto", "qr"):
        fit = fr.ols(X, y, weights, solver=solver)
        assert_solution(fit, least_norm(X, y, weights) if n > 1 else (np.zeros(3), y[0]))
        assert fit.rank == min(n - 1, 3)


@pytest.mark.parametrize("n_targets", [1, 5, 6, 7, 8, 9, 17])
def test_many_targets(n_targets):
    X, y, _ = problem(9001, 15)
    Y = y[:, None] + np.random.default_rng(5).standard_normal((9001, n_targets))
    design = np.column_stack([np.ones(9001), X])
    assert_close(fr.ols(X, Y).predict(X), design @ np.linalg.lstsq(design, Y)[0])


def test_lists_vectors_and_broadcast_views():
    X, y, _ = problem()
    assert_same_fit(fr.ols(X.tolist(), tuple(y)), by_svd(X, y))
    assert_same_fit(fr.ols(X[:, 0], y), by_svd(X[:, :1], y))
    assert_same_fit(fr.ols(X, y, 2.5), by_svd(X, y, np.full(60, 2.5)))
    twice = np.broadcast_to(X[:, :1], (60, 2))
    assert_solution(fr.ols(twice, y), least_norm(twice, y))
    assert fr.ols(X, y).predict(X[:0]).shape == (0,)


def test_masked_values_are_missing():
    X, y, _ = problem()
    masked = np.ma.array(X, mask=np.arange(X.size).reshape(X.shape) == 2)
    assert_same_fit(fr.ols(masked, y, missing="drop"), by_svd(X[1:], y[1:]))


def test_read_only_memory_map(tmp_path):
    X, y, weights = problem()
    np.save(tmp_path / "X.npy", X)
    check(np.load(tmp_path / "X.npy", mmap_mode="r"), y, weights)


@pytest.mark.parametrize("p", [4, 300])
@pytest.mark.parametrize("as_sparse", [False, True])
@pytest.mark.parametrize(
    "fit",
    [
        fr.ols,
        fr.Moments.from_data,
        lambda X, y, w: fr.ols(X, y, w, solver="qr", cov_type="HC3"),
        lambda X, y, w: fr.ridge(X, y, sample_weight=w, standardize=True),
        lambda X, y, w: fr.ridge_path(X, y, 3, sample_weight=w),
        lambda X, y, w: fr.LinearRegression(positive=True).fit(X, y, w),
    ],
)
def test_inputs_are_neither_changed_nor_kept(fit, as_sparse, p):
    X, y, weights = problem(30, p)
    X = sparse.csr_array(X) if as_sparse else X
    arrays = [X.data if as_sparse else X, y, weights]
    before, watched = [a.tobytes() for a in arrays], [weakref.ref(a) for a in arrays]
    gc.disable()
    try:
        result = fit(X, y, weights)
        assert [a.tobytes() for a in arrays] == before
        assert all(a.flags.writeable for a in arrays)
        del X, y, weights, arrays
        assert result is not None
        assert [reference() for reference in watched] == [None] * 3
    finally:
        gc.enable()
