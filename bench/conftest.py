import pytest
from racing import Race, machine_rates, table

import fastreg as fr

ROWS = []


def pytest_addoption(parser):
    parser.addoption("--tiny", action="store_true", help="run once on small inputs, as a check")


@pytest.fixture(scope="session")
def tiny(request):
    return request.config.getoption("--tiny")


@pytest.fixture
def race(benchmark, tiny):
    return Race(benchmark, ROWS, tiny)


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
