import signal

import pytest

# A shell starts background jobs with Ctrl-C ignored, and tests of it would then never end.
signal.signal(signal.SIGINT, signal.default_int_handler)


def pytest_addoption(parser):
    parser.addoption("--no-skips", action="store_true", help="fail where reference data is absent")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    report = yield
    absent = report.skipped and "reference data not found" in str(report.longrepr)
    if absent and item.config.getoption("--no-skips"):
        report.outcome = "failed"
    return report


@pytest.fixture
def tiny_batches(monkeypatch):
    monkeypatch.setattr("fastreg.data.scan.gathering.FEWEST_CELLS", 1)
    monkeypatch.setattr("fastreg.data.scan.gathering.ROWS_TO_JUDGE_TEXT", 1)
