"""What the cells of a CSV file are read as."""

import io
from unicodedata import normalize

import numpy as np
import pandas as pd
import pytest
from csv_data import (
    TABLE,
    lines_of,
    rows_of,
    saved,
    with_cell,
    with_line,
)
from oracles import assert_close, assert_same_fit, by_svd
from reference_data import path_of
from scan_data import assert_fits, small_batches  # noqa: F401

import fastreg as fr

pytestmark = pytest.mark.usefixtures("small_batches")


@pytest.mark.parametrize(
    ("mark", "options", "slope"),
    [
        (",", {"decimal": ","}, 1000),
        (",", {"thousands": ","}, 1),
        (".", {"decimal": "."}, 1000),
        (".", {"thousands": "."}, 1),
    ],
)
def test_a_mark_before_three_digits_is_not_guessed(mark, options, slope):
    text = "x;y\n" + "".join(f"{x // 1000}{mark}{x % 1000};{x}\n" for x in (1234, 2500, 9870))
    with pytest.raises(ValueError, match=r"decimal=.*thousands="):
        fr.ols(rows_of(text, "y"))
    assert fr.ols(rows_of(text, "y", **options)).coef == pytest.approx([slope])


@pytest.mark.parametrize("row", [0, 300])
@pytest.mark.parametrize("word", ["", "NA", " n/a ", "NaN", "#N/A", "NULL", "?", "-999"])
def test_missing_numbers_drop_their_rows(word, row):
    rows = rows_of(with_cell("age", word, row), na_values=[word] * (word in ("?", "-999")))
    fit = fr.ols(rows)
    assert_fits(fit, TABLE.drop(row))
    assert (fit.n_dropped, rows.missing_counts()) == (1, {"age": 1})


def test_a_row_of_missing_values_is_no_blank_row():
    rows = rows_of(with_line("NA,NA,east,NA,NA\n,,west,,\n"), columns=["size", "age"])
    fit = fr.ols(rows)
    assert np.flatnonzero(np.isnan(fit.predict(rows))).tolist() == [300, 301]
    assert fit.n_dropped == 2


@pytest.mark.parametrize("cell", ["1,5", "1,50", "1,2345", "1,234,5", "12,"])
@pytest.mark.parametrize("mark", ",. '")
def test_a_mark_of_thousands_comes_before_three_digits(mark, cell):
    text = lines_of("x;y", lambda i: f"{1000 * i:,};{i}") + f"\n{cell}e0;1"
    with pytest.raises(ValueError, match="line 42: column 'x' should hold numbers"):
        fr.ols(rows_of(text.replace(",", mark), "y", thousands=mark))


def test_a_file_that_polars_returns_in_pieces(monkeypatch):
    monkeypatch.setattr("fastreg.data.scan.blocks.BLOCK_BYTES", 1 << 23)
    text = lines_of("x,y", lambda i: f"{i},{3 * i if i % 1000 else -999}", 200_000)
    fit = fr.ols(rows_of(text, "y", na_values="-999"))
    assert (fit.n_dropped, fit.coef[0]) == (200, pytest.approx(3))


def test_decimal_commas_after_many_whole_numbers(monkeypatch):
    monkeypatch.setattr("fastreg.data.scan.blocks.BLOCK_BYTES", 1 << 20)
    text = lines_of("x;y", lambda i: f"{i};{2 * i}", 500) + "\n0,25;0,5"
    assert fr.ols(rows_of(text, "y")).coef == pytest.approx([2])


@pytest.mark.parametrize("block_bytes", [1 << 14, 1 << 23])
@pytest.mark.parametrize("separator", ",;")
def test_columns_that_show_their_kind_only_after_thirty_rows(separator, block_bytes, monkeypatch):
    monkeypatch.setattr("fastreg.data.scan.blocks.BLOCK_BYTES", block_bytes)
    rng, is_late = np.random.default_rng(0), np.arange(120) >= 30
    table = pd.DataFrame(rng.integers(0, 50, (120, 12)), columns=list("abcdefghijky"))
    table["who"] = rng.choice(["Lee, K", "Roe, J"], 120)
    table["grade"] = np.where(is_late, rng.choice(list("ABC"), 120), "1")
    written = table.assign(a=table.a.astype(str) + np.where(is_late, ",5", ""))
    fit = fr.ols(rows_of(written.to_csv(sep=separator, index=False), "y"))
    expected = fr.ols(table.assign(a=table.a + is_late / 2), "y")
    assert fit.coef == pytest.approx(expected.coef)


def test_one_fraction_after_many_integers():
    table = TABLE.astype({"rooms": object})
    table.loc[390, "rooms"] = 1.5
    assert_fits(fr.ols(rows_of(saved(table))), table)


@pytest.mark.parametrize(
    ("cells", "levels"),
    [
        (["b", "", " a", "a ", '""'], ("a", "b", None)),
        (["yes", "NA", "None"], ("None", "yes", None)),
        (["EU", "NA", ""], ("EU", "NA", None)),
        (["São", normalize("NFD", "São"), "3", "x"], ("3", "São", "x")),
        (["St Ives", "St\xa0Ives", "Ely"], ("Ely", "St Ives")),
        (["36 months", "60 months"], ("36 months", "60 months")),
        (["May", "June"], ("June", "May")),
        (["18-24", "25-34", "65+"], ("18-24", "25-34", "65+")),
        (["10-10-10", "12-12-12"], ("10-10-10", "12-12-12")),
        (["10-10-10", "10-20-10", "20-20-20"], ("10-10-10", "10-20-10", "20-20-20")),
    ],
)
def test_levels_of_text(cells, levels):
    text = "g,y\n" + "".join(f"{cell},{row}\n" for row, cell in enumerate(cells * 5))
    assert fr.Moments.from_data(rows_of(text, "y")).schema.categories[0].levels == levels


def test_declared_categories_match_a_frame():
    table = TABLE.assign(day=np.resize(["2024-01-02", "2024-01-01"], 400), rooms=TABLE.rooms * 5)
    text = saved(table).replace(",10,", ",10.0,", 9)
    fit = fr.ols(rows_of(text, categorical=["rooms", "day"]))
    expected = fr.ols(table, "price", categorical=["rooms", "day"])
    assert fit.names == expected.names
    assert_close(fit.predict(table), expected.predict(rows_of(text, None)))


@pytest.mark.parametrize("words", [("True", "False"), ("TRUE ", "FALSE")])
def test_flags_are_numbers(words):
    flag = TABLE.rooms > 3
    fit = fr.ols(rows_of(saved(TABLE.assign(big=np.where(flag, *words))), columns="big"))
    assert fit.names == ("big",)
    assert_same_fit(fit, by_svd(flag.to_numpy()[:, None], TABLE.price))


@pytest.mark.parametrize(
    ("cells", "levels"),
    [
        (["1", "01", "1.0", "10", "02"], ("01", 1, "02", 10)),
        (["3.1", "3.10", "3.9", "NaN"], (3.1, "3.10", 3.9, None)),
        (["0.50", "0.70", "NaN"], ("0.50", "0.70", None)),
    ],
)
def test_numbers_as_levels_keep_their_spelling(cells, levels):
    text = "g,y\n" + "".join(f"{cell},{row}\n" for row, cell in enumerate(cells * 5))
    rows = rows_of(text, "y", categorical="g")
    assert fr.Moments.from_data(rows).schema.categories[0].levels == levels
    assert fr.ols(rows).predict(rows)[1] == pytest.approx(1 + 2 * len(cells))


def test_a_number_matches_the_only_level_that_spells_it():
    text = lines_of("month,y", lambda i: f"{i % 12 + 1:02},{i % 12}")
    rows, frame = rows_of(text, "y", categorical="month"), pd.read_csv(io.StringIO(text))
    assert_close(fr.ols(rows).predict(frame), frame.y.to_numpy())
    assert_close(fr.ols(frame, "y", categorical="month").predict(rows), frame.y.to_numpy())


def test_a_file_matches_the_untidy_levels_of_a_frame():
    table = TABLE.replace({"region": {"east": "far\xa0east ", "west": "NA"}})
    fit = fr.ols(table, "price")
    assert_close(fit.predict(rows_of(saved(table), None)), fit.predict(table))


def test_grouped_digits_that_first_show_late_are_not_taken_for_fractions():
    text = lines_of("x;y", lambda i: f"{i // 3:,};{i // 3}".replace(",", "."), 3300)
    with pytest.raises(ValueError, match=r"'1\.0\d\d' is ambiguous"):
        fr.ols(rows_of(text, "y"))
    assert fr.ols(rows_of(text, "y", thousands=".")).coef == pytest.approx([1])
    late = lines_of("x;y", lambda i: f"{i};{i}", 3300) + "\n0.5;0.5"
    assert fr.ols(rows_of(late, "y")).n_obs == 3301


@pytest.mark.parametrize("cell", ["-999", "-999.0", "-9.99e2"])
def test_a_number_that_means_missing_may_be_spelt_in_any_way(cell):
    fit = fr.ols(rows_of(with_cell("age", cell), na_values="-999"))
    assert fit.n_dropped == 1
    assert_fits(fit, TABLE.drop(index=300))


def test_hitters():
    """The R² of all 19 columns, from An Introduction to Statistical Learning, chapter 6."""
    rows = fr.scan(path_of("real/hitters.csv"), "Salary")
    assert fr.ols(rows).r2 == pytest.approx(0.5461159, abs=1e-7)
    assert rows.missing_counts() == {"Salary": 59}


def test_flags_as_levels_match_between_a_frame_and_a_file():
    frame = pd.DataFrame({"new": [False, True] * 5, "y": [1, 4] * 5})
    text = saved(frame)
    for fitted, new in [(frame, rows_of(text, None)), (rows_of(text, None), frame)]:
        assert_close(fr.ols(fitted, "y", categorical="new").predict(new), [1, 4] * 5)


def test_dates_for_a_model_that_was_fitted_on_real_ones():
    frame = pd.DataFrame({"day": pd.date_range("2024-01-01", periods=5), "y": range(5)})
    with pytest.raises(ValueError, match="'2024-01-01'; dates in CSV are not converted"):
        fr.ols(frame, "y").predict(rows_of(saved(frame), None))


def test_quotes_that_first_show_deep_in_a_file_of_numbers():
    def row(i):
        return f'"{i}","{2 * i}"' if i % 900 > 890 else f"{i},{2 * i}"

    fit = fr.ols(rows_of(lines_of("x,y", row, 2000), "y"))
    assert (fit.n_obs, fit.coef[0]) == (2000, pytest.approx(2))
