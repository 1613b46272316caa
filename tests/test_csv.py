"""CSV files as people save them: the clean file's fit, or a message that names the cause."""

import csv
import re

import numpy as np
import pandas as pd
import pytest
from csv_data import (
    CLEAN,
    HEADER,
    LINES,
    NOTES,
    TABLE,
    lines_of,
    rows_of,
    saved,
    with_cell,
    with_line,
)
from fresh_process import run
from oracles import assert_close, assert_same_fit, by_svd
from scan_data import assert_fits, design, small_batches  # noqa: F401

import fastreg as fr
from fastreg.data.scan import blocks

pytestmark = pytest.mark.usefixtures("small_batches")


def grouped(mark, point):
    sizes = [f"{size:,.2f}".translate(str.maketrans(",.", mark + point)) for size in TABLE["size"]]
    return saved(TABLE.assign(size=sizes), sep=";", decimal=point)


R_TABLE = saved(TABLE.rename(lambda row: str(row + 1)), index=True, sep=" ", quoting=2)[3:]
SAME = {
    "semicolons": saved(sep=";"),
    "tabs": saved(sep="\t"),
    "bars": saved(sep="|"),
    "spaces": saved(sep=" "),
    "aligned": TABLE.to_string(index=False),
    "decimal commas": saved(sep=";", decimal=","),
    "decimal commas in quotes": saved(decimal=","),
    "byte-order mark": "\ufeff" + CLEAN,
    "CRLF": saved(lineterminator="\r\n"),
    "CR": saved(lineterminator="\r"),
    "doubled CR": saved(lineterminator="\r\r\n"),
    "no last line end": CLEAN.rstrip(),
    "title": 'Sales, by region\n\n"made\non Monday"\nTarget,price\n' + CLEAN,
    "title from a sheet": "Sales,,,,\n,,,,\nHome,,Place,,Money\n" + CLEAN,
    "separator line": "sep=;\n" + saved(sep=";"),
    "blank rows": "\n\n" + with_line("\n  \n,,,,\n\r\n") + ",,,,\n\n",
    "blank rows in quotes": saved(quoting=csv.QUOTE_ALL) + '"","","","",""\n' * 2,
    "all blank rows": CLEAN.replace("\n", "\n\n"),
    "padded names": " size , rooms,region ,age, Price \n" + "".join(LINES),
    "padded values": CLEAN.replace(",", " , "),
    "quoted": saved(quoting=csv.QUOTE_ALL),
    "quoted and padded": saved(quoting=csv.QUOTE_ALL).replace(",", ", "),
    "trailing separators": CLEAN.replace("\n", ",\n"),
    "trailing separators below the header": HEADER + "".join(LINES).replace("\n", ",\n"),
    "row labels": saved(index=True),
    "R's write.table": R_TABLE,
    "R's write.table with commas": R_TABLE.replace(" ", ","),
    "R's write.table without quotes": R_TABLE.replace(" ", "\t").replace('"', ""),
    "savetxt": "# Sales\n# " + saved(sep=" "),
    "savetxt with commas": "# " + CLEAN,
    "typographic minus signs": CLEAN.replace("-", "\N{MINUS SIGN}"),
    "exponents": saved(float_format="%.9E"),
}


@pytest.mark.filterwarnings("ignore:.*not fitted on, such as None")
@pytest.mark.parametrize("variant", SAME)
def test_same_fit_and_folds_as_the_clean_file(variant):
    moments = fr.Moments.from_data(rows_of(SAME[variant]), folds=3)
    assert_fits(fr.ols(moments), TABLE)
    assert moments.n_dropped == 0
    held = TABLE.price[fr.Folds(3).labels(400) == 0]
    assert_close(moments.fold_sums().test(0).means[-1], held.mean())
    predicted = fr.ols(moments).predict(rows_of(SAME[variant], None))
    assert np.isnan(predicted).sum() == (2 if variant.startswith("blank rows") else 0)
    assert_close(predicted[~np.isnan(predicted)], fr.ols(moments).predict(TABLE))


def test_predictions_stay_in_step_past_a_row_of_empty_cells():
    table = TABLE.assign(note=NOTES).reindex([*range(9), -1, *range(9, 400)])
    fit = fr.ols(rows_of(CLEAN, exclude="region"))
    predicted = fit.predict(rows_of(saved(table) + "\n \n", None))
    assert np.isnan(predicted[9])
    assert_close(np.delete(predicted, 9), fit.predict(TABLE))


def test_columns_without_a_header_keep_their_numbers():
    rows = rows_of("".join(f"{2 * i},{i % 3},{i}\n" for i in range(9)), "x0", header=False)
    fit = fr.ols(rows, cov_type="HC1")
    assert dict(zip(fit.names, fit.coef, strict=True)) == pytest.approx({"x1": 0, "x2": 2})
    assert fit.predict(rows) == pytest.approx(2 * np.arange(9))
    assert fit.predict(np.array([[1, 4]])) == pytest.approx([8])
    assert fr.best_subset(rows, size=1).predict(rows) == pytest.approx(2 * np.arange(9))


@pytest.mark.parametrize(
    ("text", "message", "options"),
    [
        (grouped(",", "."), 'thousands=","', {"thousands": ","}),
        (grouped(".", ","), r'thousands="\."', {"thousands": "."}),
        (grouped("\u202f", ","), 'thousands=" "', {"thousands": " "}),
        (CLEAN.encode("utf-16"), "not UTF-8 text.*encoding=", {"encoding": "utf-16"}),
        ((CLEAN + "\xa0").encode("cp1252"), "not UTF-8 text", {"encoding": "cp1252"}),
        (saved(sep=":"), "no column 'price'", {"separator": ":"}),
        (saved(TABLE.assign(day="31.01.2024")), "'day' holds dates", {"exclude": "day"}),
        (saved(TABLE.assign(n=[f"n{i}" for i in range(400)])), "'n' is text", {"exclude": "n"}),
    ],
    ids=range(8),
)
def test_the_message_names_the_option_that_settles_it(text, message, options):
    with pytest.raises(ValueError, match=message):
        fr.ols(rows_of(text, progress=False))
    assert_fits(fr.ols(rows_of(text, **options)), TABLE)


@pytest.mark.parametrize(
    "notes", [NOTES, np.resize(['5" pipe', "x", "y"], 400)], ids=["quoted", "inches"]
)
def test_quotes_and_line_breaks_in_text(notes):
    text = saved(TABLE.assign(note=notes)).replace('"5"" pipe"', '5" pipe')
    assert_fits(fr.ols(rows_of(text, exclude="note")), TABLE)
    levels = fr.Moments.from_data(rows_of(text)).schema.categories[4].levels
    assert set(levels) == {note.strip() or None for note in notes}


def test_an_empty_line_of_a_single_column_is_a_missing_value():
    fit = fr.ols(pd.DataFrame({"x": [0, 1, 2], "y": [0, 2, 4]}), "y")
    assert_close(fit.predict(rows_of("x\n1,5\n\n3\n\n", None)), [3, np.nan, 6])
    assert fit.predict(rows_of("x\n", None)).shape == (0,)


@pytest.mark.parametrize("ending", ["\n", "\r\n"])
def test_blocks_may_end_anywhere(tmp_path, monkeypatch, ending):
    path, cells = tmp_path / "a.csv", ["1", "", "", "22", '"3"', "", "4"] * 3
    path.write_bytes(ending.join(["x", *cells, ""]).encode())
    fit = fr.ols(pd.DataFrame({"x": [0, 1, 2], "y": [0, 1, 2]}), "y")
    for size in range(4, 16):
        monkeypatch.setattr(blocks, "BLOCK_BYTES", size)
        assert_close(fit.predict(fr.scan(path)), [float(c.strip('"') or "nan") for c in cells])


def test_two_spaces_may_be_an_empty_field():
    table = TABLE.assign(rooms=TABLE.rooms.mask(TABLE.index % 90 == 7))
    assert_fits(fr.ols(rows_of(saved(table, sep=" "))), table.dropna())


@pytest.mark.parametrize("word", ["abcd", 'a, "b"'])
def test_a_very_long_cell(monkeypatch, word):
    monkeypatch.setattr(blocks, "BLOCK_BYTES", 1 << 20)
    notes = [word * 50_000 * (row == 0) for row in range(400)]
    assert_fits(fr.ols(rows_of(saved(TABLE.assign(note=notes)), exclude="note")), TABLE)
    fit = fr.ols(rows_of(saved(TABLE[:30].assign(note=notes[0])), exclude="note"))
    assert_close(fit.coef, fr.ols(TABLE[:30], "price").coef)


SUMS = TABLE.sum(numeric_only=True).round(1)
FOOTERS = {
    "labelled": [{"region": "Total", **SUMS}],
    "labelled among numbers": [{**SUMS, "size": "TOTAL"}],
    "in another language": [{"region": "Gesamtsumme", **SUMS}],
    "in a phrase": [{"region": "Total (all regions)", **SUMS}],
    "a mean": [{"region": "Average", **SUMS / 400}],
    "with no label": [{"region": None, **SUMS}],
    "after subtotals": [{"region": "Total", **SUMS / 2}] * 2 + [{"region": "Total", **SUMS}],
    "with a mean and a note": [
        {"region": "Sum:", **SUMS},
        {"region": "Average", **SUMS / 400},
        {"region": "Source: a survey"},
    ],
}


@pytest.mark.parametrize("exclude", [None, "region"])
@pytest.mark.parametrize("footer", FOOTERS)
def test_totals_are_not_taken_for_a_row(footer, exclude):
    rows = pd.DataFrame(FOOTERS[footer], columns=TABLE.columns)
    text = CLEAN + "\n" + saved(rows, header=False) + ",,,,\n"
    with pytest.raises(ValueError, match="skip_footer="):
        fr.ols(rows_of(text, exclude=exclude))
    assert_fits(fr.ols(rows_of(text, skip_footer=len(rows))), TABLE)


def test_a_last_row_that_only_looks_like_totals():
    grades = lines_of("grade,y", lambda i: f"{('poor', 'average')[i % 2]},{i}")
    doubling = lines_of("x,y", lambda i: f"{i},{2**i}")
    assert [fr.ols(rows_of(text, "y")).n_obs for text in (grades, doubling)] == [40, 40]
    for label, last in [("Total Recall", 7), ("average", 7), ("Mean", 900), ("Gesamtschule", 7)]:
        assert (
            fr.ols(
                rows_of(f"{grades.replace('average', 'good').rstrip()}\n{label},{last}\n", "y")
            ).n_obs
            == 41
        )
    firms = "firm,x,y\nBP,1,2\nShell,2,5\nTotal,3,6\n"
    assert fr.ols(rows_of(firms, "y", exclude="firm", skip_footer=0)).n_obs == 3


@pytest.mark.parametrize("separator", ",;\t")
@pytest.mark.parametrize("note", ["Kids 'n' Things", "a|b", "a; b", 'the "big" one'])
def test_punctuation_in_text_is_no_separator(separator, note):
    text = saved(TABLE.assign(**{note: note}), sep=separator)
    assert_fits(fr.ols(rows_of(text, exclude=note)), TABLE)


def test_no_header():
    text = saved(TABLE.drop(columns="region"), header=False)
    with pytest.raises(ValueError, match="header=False"):
        fr.ols(rows_of(text, -1))
    rows = rows_of(text, -1, header=False)
    fit, X = fr.ols(rows), design(TABLE)[:, [0, 1, 4]]
    assert_same_fit(fit, by_svd(X, TABLE.price))
    assert_close(fit.predict(rows), fit.predict(X))


DATES = [
    "2024-03-01",
    "1/3/24",
    "01-03-24",
    "01.03.2024",
    "2024-03-01T10:00:00Z",
    "1 Mar 2024",
    "March 1, 2024",
    "2024-03",
    "Mar-24",
    "10:30",
    "03-Jan",
    "Jan 3",
    "3rd March 2024",
    "3. März 2024",
    "2024-Jan-03",
    "01/Jan/2024",
    "2024. 01. 03.",
    "20240103 10:00",
    "Wed Jan  3 10:00:00 2024",
    "2024Q1",
    "2024-Q1",
    "Q1 2024",
    "1Q24",
    "2024-W05",
    "2024M01",
    "2023/24",
    "FY24",
]
REFUSED = [
    (with_cell("age", "old", 3), r"line 5: column 'age' should hold numbers, but has 'old'"),
    (with_cell("age", "#DIV/0!"), r"line 302: column 'age' .* '#DIV/0!'.*na_values="),
    (with_cell("price", "1,5"), r"line 302: column 'price' .* '1,5'.*decimal="),
    (saved(sep=";", decimal=",") + "1.234;1;east;1;1", r"line 402: column 'size' .* '1\.234'"),
    (saved(TABLE.assign(age=TABLE.age.where(TABLE.rooms > 5, "none"))), r"'age' .* 'none'"),
    (saved(TABLE.assign(age=["none"] * 200 + [*range(200)])), r"'age' (starts with text|should)"),
    (saved(TABLE.assign(rooms=[f"${n}" for n in TABLE.rooms])), r"'rooms' .*'\$.*currency"),
    (saved(TABLE.assign(age=[f"{n % 30} kg" for n in range(400)])), r"'age' should hold.*kg"),
    (with_line("m2,,,years,EUR\n", 0), r"line 2: column 'size' .* 'm2'"),
    (with_line(HEADER), r"line 302: column 'size' .* 'size'"),
    (with_line("1,2,east, upper,3,4\n"), r"line 302: there are more fields than the 5"),
    (with_line('1,2,"east,3,4\n'), r"line 302: a quotation mark is unclosed"),
    (with_line('1,2,"a \\" b",3,4\n1,2,c,3,4\n' * 2), r"line 302: a quotation mark"),
    (with_line('1,2,",3,4\n1,2,east,3,4\n1,2,",3,4\n'), r"line 302: a lone .* the next 2"),
    (with_line('1,2,"a,3,4\n1,2,12",3,4\n'), r"line 302: a lone quotation mark .* the next 1"),
    (with_cell("age", "inf"), r"infinity in column 'age', row 300"),
    (CLEAN.replace("rooms", "age", 1), r"several columns are named 'age'"),
    ("Sales\n\n" + CLEAN.replace("price", "prices"), r"did you mean 'prices'"),
    (saved(TABLE.assign(note="")), r"no rows are left.*note 400"),
    (CLEAN.replace("price", "net price"), r"did you mean 'net price'"),
    (saved(TABLE.assign(day=np.resize(["10-10-10", "11-10-10"], 400))), "'day' holds dates"),
    (HEADER, "no rows"),
    ("", "empty"),
    (bytes(range(256)) * 9, "not UTF-8 text"),
    *((saved(TABLE.assign(day=date)), f"'day' holds dates.*{re.escape(date)}") for date in DATES),
]


@pytest.mark.parametrize(("text", "message"), REFUSED, ids=[each[1] for each in REFUSED])
def test_refusals(text, message):
    with pytest.raises(ValueError, match=message):
        fr.ols(rows_of(text))


@pytest.mark.parametrize(
    ("header", "row", "options"),
    [
        ("x,y,p,q", lambda i: f"{i},{2 * i},{'yn'[i % 2]},{'yn'[i % 3 > 0]}", {"target": "y"}),
        ("1,2,3", lambda i: f"{i % 5},{i % 4},{2 * (i % 5)}", {"target": "3"}),
        ("Sales,Sales,Sales\ng,2019,2020", lambda i: f"a,{i},{2 * i}", {"target": "2020"}),
        ("rate,9,Hz\ngain,2,dB\ng,x,y", lambda i: f"a,{i},{2 * i}", {"target": "y"}),
        (",,,x,y", lambda i: f"{i + 7},a,b,{i},{2 * i}", {"target": -1}),
        (
            "Sales",
            lambda i: f"{i},{2 * i}" + (",1,1,1" if i > 1 else ",,,"),
            {"target": 1, "columns": 0, "header": False},
        ),
    ],
)
def test_no_row_of_values_is_taken_for_a_header_or_title(header, row, options):
    fit = fr.ols(rows_of(lines_of(header, row), **options))
    assert (fit.n_obs, fit.coef[0]) == (40, pytest.approx(2))


@pytest.mark.parametrize(
    ("header", "target", "message"),
    [("a,b,c", "10", "no column '10' among 'a'"), ("b,c", -1, "more fields than the 2")],
)
def test_a_header_that_does_not_fit_is_not_replaced_by_values(header, target, message):
    with pytest.raises(ValueError, match=message):
        fr.ols(rows_of(lines_of(header, lambda i: f"{i + 1},{i + 20},{3 * i}"), target))


def test_a_long_row_shows_even_if_its_last_columns_are_unused():
    with pytest.raises(ValueError, match="line 302: there are more fields"):
        fr.ols(rows_of(with_line("1,2,east,7,3,4\n"), "age", columns="size"))


def test_an_unclosed_quote_does_not_swallow_a_large_file(monkeypatch):
    monkeypatch.setattr(blocks, "LONGEST_ROW_BYTES", 3000)
    with pytest.raises(ValueError, match="is a quotation mark unclosed"):
        fr.ols(rows_of(with_line('1,2,"east,3,4\n', 100)))


@pytest.mark.parametrize("seed", range(20))
def test_damage_never_ends_in_another_kind_of_error(seed):
    rng = np.random.default_rng(seed)
    text = bytearray(CLEAN[:3000].encode())
    for at in rng.integers(0, (40, 300, 3000)[seed % 3], 3):
        text[at] = rng.choice(list(b'",;\n\r\0 x\xff'))
    try:
        assert 0 < fr.ols(rows_of(bytes(text))).n_obs <= text.count(b"\n")
    except ValueError as error:
        assert "\n" not in str(error)


@pytest.mark.parametrize(
    "options",
    [
        {"separator": ",;"},
        {"decimal": ";"},
        {"decimal": ",", "thousands": ","},
        {"encoding": "klingon"},
        {"na_values": [-999]},
    ],
)
def test_bad_options(options):
    with pytest.raises((ValueError, TypeError), match=next(iter(options))):
        rows_of(CLEAN, **options)


@pytest.mark.parametrize("first", ["fit()", "polars.read_csv(TEXT)"])
def test_fit_fork_and_fit_again(first):
    script = f"""
        import io, os, signal, warnings, polars
        warnings.simplefilter("ignore")
        TEXT = b"x,g,y\\n" + b"0,a,1\\n1,a,3\\n1,,4\\n" * 300
        frame = polars.read_csv(TEXT)

        def fit(text=TEXT):
            import fastreg as fr
            return fr.ols(fr.scan(io.BytesIO(text), "y")).coef[0], fr.ols(frame, "y").coef[0]

        {first}
        if os.fork():
            os.wait()
        else:
            signal.alarm(100)
            try:
                print(*(f"{{slope:.6f}}" for slope in fit()))
                fit(TEXT + b"z,a,1")
            except ValueError as error:
                print(error, flush=True)
            os._exit(0)
    """
    assert run(script).startswith("2.000000 2.000000\nline 902: column 'x' should hold numbers")
