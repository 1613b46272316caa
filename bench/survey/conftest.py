from functools import lru_cache

import pytest
from survey.cases import Case


@pytest.fixture(scope="session")
def make_case(tiny, tmp_path_factory):
    @lru_cache(maxsize=6)
    def make(shape):
        return Case(shape.shrunk() if tiny else shape, tmp_path_factory.mktemp("case"))

    return make


@pytest.fixture
def case(request, make_case):
    return make_case(request.param)
