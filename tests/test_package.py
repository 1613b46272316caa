"""What importing fastreg loads, its metadata and extras, and the demo."""

import re
import sys
from importlib import metadata

import pytest
from fresh_process import run

import fastreg as fr
from fastreg.cli.main import main
from fastreg.data.extras import EXTRA_WITH, require


def test_fitting_imports_neither_scikit_learn_nor_a_frame_library():
    script = """
        import sys, fastreg as fr
        X, y = [[0], [1], [3]], [1, 2, 2]
        str(fr.ols(X, y, cov_type="HC3").summary()), fr.ridge_path(fr.Moments.from_data(X, y))
        print(*{"sklearn", "pandas", "polars", "pyarrow"} & set(sys.modules))
    """
    assert run(script) == ""


def test_public_names():
    assert all(getattr(fr, name) is not None for name in dir(fr))
    with pytest.raises(AttributeError, match="no attribute 'OLS'"):
        _ = fr.OLS


def test_the_version_is_the_installed_one():
    assert fr.__version__ == metadata.version("fastreg")


@pytest.mark.parametrize(("module", "extra"), EXTRA_WITH.items())
def test_a_missing_extra_names_the_command_that_installs_it(module, extra, monkeypatch):
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(ImportError, match=rf'^this needs {module}\. .* install "\.\[{extra}\]"$'):
        require(module, "this")
    declared = [line for line in metadata.requires("fastreg") if line.endswith(f'"{extra}"')]
    assert any(module in line.partition(";")[0] for line in declared)


def test_a_module_that_no_extra_has_keeps_its_own_error():
    with pytest.raises(ImportError, match=r"^No module named 'pandas\.absent'$"):
        require("pandas.absent", "this")


def test_demo(capsys):
    assert main(["demo", "--rows", "5000"]) == 0
    text = capsys.readouterr().out
    assert re.search(r"^bmi +5\.6030 +0\.71711", text, re.M)
    assert f"{fr.SIMD_VARIANT} kernels" in text
    assert float(re.search(r"differ by (\S+)", text)[1]) < 1e-10
