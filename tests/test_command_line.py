"""`fastreg fit` and `fastreg predict`."""

import io
import json
import re
import signal
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from fresh_process import run
from oracles import assert_close, by_svd, least_norm
from scan_data import design, sales, small_batches  # noqa: F401
from sklearn import linear_model

import fastreg as fr
from fastreg.cli import picture
from fastreg.cli.main import main
from fastreg.cli.models import MODELS

pytestmark = pytest.mark.usefixtures("small_batches")
TABLE = sales()
ALL_LEVELS = np.insert(design(TABLE), 2, TABLE.region == "east", axis=1)
FIT = "fit sales.csv --target price"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    TABLE.to_csv("sales.csv", index=False)


@pytest.fixture
def fastreg(capsys):
    """Runs a command that must succeed in silence, and returns its output."""

    def call(command, *more):
        code, (output, errors) = main([*command.split(), *more]), capsys.readouterr()
        assert (code, errors) == (0, "")
        return json.loads(output, parse_constant=pytest.fail) if "--json" in command else output

    return call


def values(mapping):
    return list(mapping.values())


def read(text):
    return pd.read_csv(io.StringIO(text))


def test_least_squares(fastreg):
    found, expected = fastreg(f"{FIT} --json"), by_svd(design(TABLE), TABLE.price)
    assert list(found["coef"]) == ["size", "rooms", "region[north]", "region[west]", "age"]
    assert (found["model"], found["target"], found["n_obs"]) == ("ols", "price", 400)
    assert_close([found["intercept"], *values(found["coef"])], [expected.intercept, *expected.coef])
    assert_close(values(found["stderr"]), expected.stderr)
    assert f"{expected.coef[1]:#.5g}" in fastreg(FIT)


@pytest.mark.parametrize("choice", ["--columns size age", "--columns size,age", "--exclude region"])
def test_choosing_columns(fastreg, choice):
    found = fastreg(f"{FIT} --json --weights rooms --no-intercept {choice}")
    expected = by_svd(TABLE[["size", "age"]], TABLE.price, TABLE.rooms, fit_intercept=False)
    assert_close(values(found["coef"]), expected.coef)


def test_categorical_and_clusters(fastreg):
    found = fastreg(f"{FIT} --json --columns rooms --categorical rooms --groups region")
    X = sm.add_constant(pd.get_dummies(TABLE.rooms, drop_first=True, dtype=float).to_numpy())
    groups = {"groups": TABLE.region.factorize()[0]}
    expected = sm.OLS(TABLE.price.to_numpy(), X).fit(cov_type="cluster", cov_kwds=groups)
    assert_close(values(found["stderr"]), expected.bse[1:])


@pytest.mark.parametrize(("model", "l1_ratio"), [("lasso", 1), ("elastic-net", 0.5), ("ridge", 0)])
def test_penalties_are_standardised_and_cross_validated(fastreg, model, l1_ratio):
    found = fastreg(f"{FIT} --json --model {model} --columns size rooms age --rule 1se")
    X = TABLE[["size", "rooms", "age"]].to_numpy()
    rival = linear_model.ElasticNet(found["alpha"], l1_ratio=l1_ratio, tol=1e-13)
    rival = rival if l1_ratio else linear_model.Ridge(found["alpha"])

    def fitted(rows):
        scale = X[rows].std(axis=0)
        return rival.fit(X[rows] / scale, TABLE.price[rows]).coef_ / scale, rival.intercept_

    errors = []
    for train, test in fr.Folds(10).split(X):
        coef, intercept = fitted(train)
        errors.append(np.mean((TABLE.price[test] - intercept - X[test] @ coef) ** 2))
    assert_close(values(found["coef"]), fitted(np.arange(400))[0], 1e-7)
    assert found["cv_error"] == pytest.approx(np.mean(errors), rel=0.02)


def test_a_subset(fastreg):
    found = fastreg(f"{FIT} --json --model subset --size 2")
    assert (list(found["coef"]), found["optimal"]) == (["size", "rooms"], True)
    assert_close(values(found["coef"]), by_svd(design(TABLE)[:, :2], TABLE.price).coef)


def test_forced_columns_and_runners_up(fastreg):
    command = f"{FIT} --model subset --size 3 --force age,rooms --n-best 2"
    subsets = [each for each in fastreg(f"{command} --json")["subsets"] if each["columns"][2:]]
    names = [["size", "rooms", "age"], ["rooms", "region", "age"]]
    assert [each["columns"] for each in subsets] == names
    X = sm.add_constant(design(TABLE)[:, 1:])
    assert subsets[1]["rss"] == pytest.approx(sm.OLS(TABLE.price, X).fit().ssr)
    assert "rooms region age" in fastreg(command)


def test_a_fixed_penalty(fastreg):
    found = fastreg(f"{FIT} --json --model ridge --alpha 30 --no-standardize")
    assert_close(values(found["coef"]), least_norm(ALL_LEVELS, TABLE.price, alpha=30)[0], 1e-9)


@pytest.mark.parametrize("model", [name for name, model in MODELS.items() if model.is_linear])
def test_each_model_reports_saves_and_predicts(fastreg, model):
    gappy = TABLE.copy()
    gappy.loc[[5, 390], "age"] = np.nan
    gappy.to_csv("sales.csv", index=False, na_rep="NA")
    assert "by column: age 2" in fastreg(f"{FIT} --model {model}")
    found = fastreg(f"{FIT} --model {model} --json --save model")
    assert (found["n_obs"], found["n_dropped"], found["missing"]) == (398, 2, {"age": 2})
    gappy.drop(columns="price").assign(id="x").iloc[:, ::-1].to_csv("new.csv", sep=";", decimal=",")
    predicted = read(fastreg("predict model new.csv")).prediction
    terms = gappy.join(pd.get_dummies(gappy.region).add_prefix("region[").add_suffix("]"))
    expected = found["intercept"] + sum(terms[name] * c for name, c in found["coef"].items())
    assert_close(predicted, expected.to_numpy())
    assert 1 - np.nanvar(TABLE.price - predicted) / TABLE.price.var() > 0.98


@pytest.mark.parametrize("model", [name for name, model in MODELS.items() if not model.is_linear])
def test_each_curve_reports_saves_draws_and_predicts(fastreg, model):
    random = np.random.default_rng(0)
    x = random.uniform(-2, 2, 300)
    curve = pd.DataFrame({"x": x, "y": x**2 + random.normal(0, 0.1, 300)})
    curve.loc[7, "x"] = np.nan
    curve.to_csv("curve.csv", index=False)
    command = f"fit curve.csv --target y --model {model}"
    assert "by column: x 1" in fastreg(f"{command} --plot fit.png")
    found = fastreg(f"{command} --json --save model")
    assert (found["n_obs"], found["n_dropped"]) == (299, 1)
    assert found.keys() >= {"intercept", "coef"}
    predicted = read(fastreg("predict model curve.csv --unknown error")).prediction
    assert_close(predicted, curve.x.to_numpy() ** 2, 0.05)
    if model not in ("neural", "pursuit"):
        limits = read(fastreg("predict model curve.csv --interval prediction"))
        assert 0.9 < ((limits.lower < curve.y) & (curve.y < limits.upper)).mean() < 0.99


def test_files_may_order_their_columns_differently_for_a_model_in_memory(fastreg):
    TABLE[:200].to_csv("1.csv", index=False)
    TABLE[200:].iloc[:, ::-1].to_csv("2.csv", index=False)
    fastreg("fit 1.csv 2.csv --target price --exclude region rooms --model local --save model")
    expected = fr.local_regression(TABLE[["size", "age"]], TABLE.price).predict(TABLE)
    assert_close(read(fastreg("predict model sales.csv")).prediction, expected)


def test_standard_input_is_not_overwritten():
    script = f"""
        import os, sys
        from fastreg.cli.main import main
        os.dup2(os.open({str(Path("sales.csv").resolve())!r}, os.O_RDONLY), 0)
        sys.stderr = sys.stdout
        main(["fit", "-", "--target", "price", "--save", {str(Path("sales.csv").resolve())!r}])
    """
    assert "would overwrite" in run(script)


def test_intervals_to_a_file(fastreg):
    fastreg(f"{FIT} --save model")
    assert fastreg("predict model sales.csv --interval confidence --level 0.9 --output out") == ""
    expected = sm.OLS(TABLE.price, sm.add_constant(design(TABLE))).fit().get_prediction()
    assert_close(pd.read_csv("out")[["lower", "upper"]].to_numpy(), expected.conf_int(alpha=0.1))


@pytest.mark.parametrize("at", [0, 2])
def test_a_subset_of_columns_without_a_header_is_plotted(fastreg, at):
    rows = np.insert([[i % 3, i] for i in range(30)], at, [2 * i + i % 2 for i in range(30)], 1)
    np.savetxt("bare.csv", rows, delimiter=",")
    options = f"--no-header --target x{at} --model subset --size 1 --plot p.png --json"
    assert list(fastreg(f"fit bare.csv {options}")["coef"]) == ["x1" if at else "x2"]
    assert Path("p.png").stat().st_size


def test_a_subset_saved_from_python(fastreg):
    fr.SubsetRegression(size=1).fit(TABLE[["size"]], TABLE.price).save("model")
    line = np.polyval(np.polyfit(TABLE["size"], TABLE.price, 1), TABLE["size"])
    assert_close(read(fastreg("predict model sales.csv")).prediction, line)


def test_a_model_saved_from_python(fastreg):
    model = fr.Ridge().fit(TABLE[["size", "rooms"]], TABLE[["price", "age"]])
    model.save("model")
    found = read(fastreg("predict model sales.csv"))
    assert list(found) == ["prediction_0", "prediction_1"]
    assert_close(found.to_numpy(), model.intercept_ + design(TABLE)[:, :2] @ model.coef_.T)


def test_an_unseen_level_is_one_warning(capsys):
    fr.ols(TABLE[:150].assign(region=np.resize(["east", "south"], 150)), "price").save("model")
    assert main(["predict", "model", "sales.csv"]) == 0
    output, errors = capsys.readouterr()
    assert len(read(output).dropna()) == 400
    assert errors.count("\n") == errors.count("fastreg: warning: column 'region'") == 1


def test_standard_input(fastreg, monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(Path("sales.csv").read_bytes())))
    assert fastreg("fit - --target price --json")["n_obs"] == 400


def test_json_has_no_nan(fastreg):
    TABLE.assign(one=1).to_csv("sales.csv", index=False)
    assert fastreg(f"{FIT} --json")["stderr"]["one"] is None


def test_names_stay_text(fastreg):
    names = {"age": "=cmd|'/c calc'!A0", "rooms": "\x1b[2J<b>$x^$", "size": "Size, net"}
    TABLE.rename(columns=names).to_csv("sales.csv", index=False)
    text = fastreg(f"{FIT} --save model --columns", *names.values())
    assert "\\x1b[2J<b>" in text and "\x1b" not in text
    assert "&lt;b&gt;" in fr.load("model").summary()._repr_html_()
    assert list(read(fastreg("predict model sales.csv"))) == ["prediction"]


@pytest.mark.parametrize(("model", "cells"), [("ols", 1e6), ("ols", 1000), ("lasso", 0)])
def test_plots(fastreg, monkeypatch, model, cells):
    monkeypatch.setattr(picture, "MOST_CELLS", cells)
    monkeypatch.setattr(picture, "FEWEST_ROWS", 1)
    fastreg(f"{FIT} --model {model} --plot a.svg")
    drawing = Path("a.svg").read_text(encoding="utf-8")
    assert ("Residuals against fit" in drawing) == (model == "ols")
    assert ("A random" in drawing) == (cells == 1000)


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("fit sales.csv --target prize", "did you mean 'price'?"),
        ("fit absent.csv --target price", "found no file at 'absent.csv'"),
        ("fit book.xlsx --target price", "save the sheet as CSV"),
        ("fit sales.csv", "required: --target"),
        ("fit sales.csv --target region", "line 2: column 'region' should hold numbers"),
        ("fit sales.csv --target region", "all text, so choose another"),
        (f"{FIT} --model local", "leave it out with --exclude"),
        ("fit odd.csv --target y", '--encoding "cp1252"'),
        ("fit odd.csv --target y --encoding cp1252", "leave it out with --exclude,"),
        ("fit total.csv --target y", "with --skip-footer N"),
        (f"{FIT} --model tree", "invalid choice"),
        (f"{FIT} --alpha 1", "--alpha does not go with --model ols"),
        (f"{FIT} --model lasso --alpha 1 --cv 5", "--cv does not go with --alpha"),
        (f"{FIT} --model lasso --alpha -1", "not negative"),
        (f"{FIT} --model lasso --cv 1", "folds must be 2 or more"),
        (f"{FIT} --weights age", "--weights must be finite and not negative"),
        (f"{FIT} --save no/model", "existing folder"),
        (f"{FIT} --save sales.csv", "would overwrite"),
        ("fit sales.c* --target price --save sales.csv", "would overwrite"),
        ("predict ridge . --output sales.csv", "would overwrite"),
        (f"{FIT} --save a.png --plot ./a.png", "would overwrite"),
        (f"{FIT} --plot a.doc", "must end in .png"),
        ("predict sales.csv ridge", "the model comes first"),
        ("predict sums sales.csv", "holds a Moments"),
        ("predict ridge sales.csv --interval prediction", "needs a least-squares model"),
        ("predict ridge odd.csv --encoding cp1252", "no column 'size'"),
        ("predict ridge sales.csv --output sales.csv", "would overwrite"),
    ],
)
def test_errors_are_one_line(capsys, command, message):
    Path("odd.csv").write_bytes("año,y\n2024-01-01,1\n".encode("cp1252"))
    Path("total.csv").write_text("g,y\na,1\nb,2\nTotal,3\n")
    Path("book.xlsx").touch()
    fr.Moments.from_data(TABLE, "price").save("sums")
    fr.ridge(TABLE, "price").save("ridge")
    try:
        code = main(command.split())
    except SystemExit as stop:
        code = stop.code
    output, errors = capsys.readouterr()
    assert (code > 0, output, errors.count("\n")) == (True, "", 1)
    assert errors.startswith("fastreg: error: ") and message in errors


def test_a_csv_fit_imports_neither_scikit_learn_nor_pandas():
    script = """
        import sys
        from fastreg.cli.main import run
        run("fit sales.csv --target price --model lasso --save model".split())
        print("loaded:", *{"sklearn", "pandas", "pyarrow", "tqdm"} & set(sys.modules))
    """
    assert run(script).endswith("loaded:")


def test_a_parquet_fit_imports_neither_pandas_nor_polars():
    TABLE.assign(rooms=TABLE.rooms.astype("Int64").mask(TABLE.rooms > 5)).to_parquet("a.parquet")
    script = """
        import sys
        from fastreg.cli.main import run
        run("fit a.parquet --target price".split())
        print("loaded:", *{"sklearn", "pandas", "polars"} & set(sys.modules))
    """
    assert run(script).endswith("loaded:")


def test_a_missing_extra_is_named_before_the_fit():
    script = """
        import sys
        from fastreg.cli.main import run
        sys.modules["matplotlib"], sys.stderr = None, sys.stdout
        run("fit sales.csv --target price --plot a.png".split())
    """
    assert re.fullmatch(r'fastreg: error: .* pip install "\.\[plot\]"', run(script))


def test_ctrl_c_ends_the_process_by_its_signal():
    script = """
        import signal, sys
        from fastreg.cli import fit, main
        fit.run = lambda options: signal.raise_signal(signal.SIGINT)
        sys.argv[1:], sys.stderr = "fit sales.csv --target price".split(), sys.stdout
        main.main()
    """
    assert run(script, status=-signal.SIGINT) == ""
