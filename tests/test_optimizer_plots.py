import numpy as np
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_array_equal
from scipy.optimize import rosen

import fastreg as fr
from fastreg.plot.optimizers import convergence, optimizer_path


def run(start=(-1.2, 1), **options):
    return fr.minimize(rosen, start, **{"trace": True} | options)


def test_convergence_shows_each_run_under_its_own_label():
    runs = {r"_$\bad$": run(), "cg": run(method="cg", max_iter=5)}
    ax = convergence(runs, minimum=-1, ax=Figure().subplots())
    ax.figure.draw_without_rendering()
    for line, found in zip(ax.lines, runs.values(), strict=True):
        assert_array_equal(line.get_ydata(), found.trace.fun + 1)
    labels = [text.get_text() for text in ax.get_legend().get_texts()]
    assert labels[0].startswith(r"_$\bad$") and labels[1] == "cg: 5 steps"
    ax = convergence(runs["cg"], show="gradient", ax=Figure().subplots())
    assert_array_equal(ax.lines[0].get_ydata(), runs["cg"].trace.gradient_norm)


@pytest.mark.parametrize("found", [run(), run(max_iter=0)], ids=["a path", "one point"])
def test_the_path_lies_within_the_contours(found):
    ax = optimizer_path(lambda x: (rosen(x), None), found, ax=Figure().subplots())
    convergence(found, ax=Figure().subplots()).figure.draw_without_rendering()
    assert_array_equal(ax.lines[0].get_xydata(), found.trace.x)
    low, high = np.transpose([ax.get_xlim(), ax.get_ylim()])
    assert ((low < found.trace.x) & (found.trace.x < high)).all()
    assert len(ax.collections[0].levels) > 10


def test_bad_arguments():
    with pytest.raises(ValueError, match="trace=True"):
        convergence(run(trace=False))
    with pytest.raises(ValueError, match="two parameters, not 3"):
        optimizer_path(rosen, run([0, 0, 0]))
    with pytest.raises(TypeError, match="results of minimize"):
        convergence([3])
