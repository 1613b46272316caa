from functools import lru_cache

import pytest
from survey.cases import Case


@pytest.fixture(scope="module")
def case_kind():
    return Case


@pytest.fixture(scope="module")
def make_case(case_kind, tiny, tmp_path_factory, pytestconfig):
    @lru_cache(maxsize=6)
    def make(shape):
        if (seed := pytestconfig.getoption("--reshape")) is not None:
            shape = shape.redrawn(seed)
        return case_kind(shape.shrunk() if tiny else shape, tmp_path_factory.mktemp("case"))

    return make


@pytest.fixture
def case(request, make_case):
    return make_case(request.param)
