"""The summary as text, as HTML and as a frame."""

from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from oracles import assert_close, by_svd, problem
from reference_data import real

import fastreg as fr
from fastreg.linear.summary import with_error


def test_text_shows_what_r_prints_for_cars():
    lines = str(fr.ols(real("cars")[["speed", "dist"]], "dist").summary()).splitlines()
    assert lines[0] == "Least squares for dist: 50 rows"
    assert lines[4].split() == [
        "speed",
        "3.9324",
        "0.41551",
        "9.464",
        "1.49e-12",
        "3.0970",
        "4.7679",
    ]
    assert len({len(line) for line in lines[1:6]}) == 1
    for text in ("0.6511 (adjusted 0.6438)", "15.380 on 48 degrees", "89.57 on 1 and 48"):
        assert text in "\n".join(lines)


def test_names_stay_text():
    X, y, _ = problem(p=1)
    name, level = "<script>&amp;", "a\nb\x1b[2J</td>"
    frame = pd.DataFrame({name: X[:, 0], "g": [level, "z<i>"] * 30, "<b>": y})
    summary = fr.ols(frame, "<b>").summary()
    root = ElementTree.fromstring(summary._repr_html_())
    assert {element.tag for element in root.iter()}.isdisjoint({"script", "i"})
    assert {name, "g[z<i>]"} <= set(root.itertext())
    assert "\x1b" not in str(summary)
    assert "a\nb" not in str(summary)


def test_wide_characters_keep_the_columns_aligned():
    X, y, _ = problem(p=2)
    lines = str(fr.ols(pd.DataFrame(X, columns=["価格", "size"]), y).summary()).splitlines()
    assert len(lines[4]) == len(lines[5]) - 2


@pytest.mark.parametrize("library", ["pandas", "polars", "pyarrow"])
def test_frames_hold_every_target_at_full_precision(library):
    X, y, _ = problem()
    frame = fr.ols(X, np.c_[y, 2 * y], fit_intercept=False).summary().to_frame(library)
    frame = frame.reset_index() if library == "pandas" else frame.to_pandas()
    assert list(frame) == ["target", "term", "coef", "stderr", "t", "pvalue", "lower", "upper"]
    assert list(frame.target + frame.term) == [f"y{t}x{j}" for t in range(2) for j in range(4)]
    assert_close(frame.stderr, np.kron([1, 2], by_svd(X, y, fit_intercept=False).stderr))


def test_notes():
    X, y, weights = problem(p=2)
    y[0] = np.nan
    frame = pd.DataFrame(
        {"a": X[:, 0], "b": X[:, 0], "g": list("uvw") * 20, "firm": np.arange(60) // 6}
    )
    fit = fr.ols(frame, y, weights, missing="drop", cov_type="cluster", groups="firm")
    text = str(fit.summary(0.9))
    for note in (
        "value: 1.",
        "levels: g[u].",
        "precisions",
        "in 10 groups",
        "identified: a, b.",
        "95%",
    ):
        assert note in text
    assert "nan" not in text


def test_long_table_is_cut_on_screen_only():
    summary = fr.ols(*problem(230, 210)[:2]).summary()
    assert "11 more rows" in str(summary)
    assert len(summary.to_frame()) == 211


@pytest.mark.parametrize(
    ("value", "error", "text"),
    [
        (2978.7, 152.4, "2979 ± 152"),
        (0.51234, 0.0123, "0.5123 ± 0.0123"),
        (3.4e-11, 2e-12, "(34.00 ± 2.00)e-12"),
        (2978.7, np.nan, "2978.7"),
    ],
)
def test_a_value_and_its_error_end_at_the_same_digit(value, error, text):
    assert with_error(value, error) == text


def test_a_cross_validated_fit_says_how_it_was_chosen():
    X, y, _ = problem()
    frame = pd.DataFrame(X).add_prefix("x").assign(g=["u", "v"] * 30)
    lasso = fr.lasso_cv(frame, y, cv=4, rule="1se")
    count = f"{np.count_nonzero(lasso.coef)} of 6"
    for fit, phrases in [
        (lasso, ["validated lasso", "4 folds", "(1se)", count, "every level"]),
        (fr.lasso_cv(X, y, l1_ratio=0.5), ["validated elastic net", "L1 ratio", "10 folds"]),
        (fr.ridge_cv(X, y), ["validated ridge", "leave-one-out", "(min)"]),
    ]:
        assert [phrase for phrase in phrases if phrase not in str(fit.summary())] == []
    assert "every level" not in str(fr.ridge(X, y).summary())
