import json
from dataclasses import asdict
from pathlib import Path

import pytest
from headlines import HEADLINES
from racing import QUICK, Race, machine_rates, table

import fastreg as fr

ROWS = []


def pytest_addoption(parser):
    parser.addoption("--tiny", action="store_true", help="run once on small inputs, as a check")
    parser.addoption("--save-rows", type=Path, help="add the table's rows to this file, as JSON")
    parser.addoption("--reshape", type=int, metavar="SEED", help="redraw the survey's shapes")
    parser.addoption("--headlines", action="store_true", help="run only the README's rows")


def pytest_collection_modifyitems(config, items):
    if config.getoption("--headlines"):
        items[:] = [item for item in items if item.name in HEADLINES]


@pytest.fixture(scope="session")
def tiny(request):
    return request.config.getoption("--tiny")


@pytest.fixture
def race(benchmark, tiny):
    return Race(benchmark, ROWS, tiny)


@pytest.fixture
def quick_race(benchmark, tiny):
    return Race(benchmark, ROWS, tiny, QUICK)


@pytest.fixture
def add_row():
    return ROWS.append


@pytest.fixture(autouse=True)
def name_the_source(request):
    first = len(ROWS)
    yield
    for row in ROWS[first:]:
        row.source, row.headline = request.path.stem, HEADLINES.get(request.node.name, "")
        row.variant, row.threads = fr.SIMD_VARIANT, fr.get_num_threads()


@pytest.fixture
def survey(quick_race, pytestconfig):
    """A quicker race, of one feature through one interface on one `survey.cases.Case`."""

    def run(feature, interface, case, ours, rivals, check):
        job = f"{feature}, {interface}, {case.shape}"
        row = quick_race(job, ours, rivals, check)
        row.feature, row.interface, row.n_rows = feature, interface, case.shape.n
        row.reshaped = pytestconfig.getoption("--reshape") is not None

    return run


@pytest.fixture(scope="session")
def limit(tiny):
    """The time to read so many bytes or do so many flops, whichever is longer."""

    def seconds(n_bytes=0, flops=0):
        byte_rate, flop_rate = machine_rates(tiny)
        return max(n_bytes / byte_rate, flops / flop_rate)

    return seconds


@pytest.hookimpl(trylast=True)
def pytest_terminal_summary(terminalreporter):
    if ROWS:
        terminalreporter.section(f"ratios: {fr.SIMD_VARIANT}, {fr.get_num_threads()} threads")
        for line in table(ROWS):
            terminalreporter.write_line(line)
    if path := terminalreporter.config.getoption("--save-rows"):
        with path.open("a", encoding="utf-8") as file:
            file.writelines(json.dumps(asdict(row)) + "\n" for row in ROWS)
