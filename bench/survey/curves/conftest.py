import pytest
from survey.curves.curved import Curved


@pytest.fixture(scope="module")
def case_kind():
    return Curved
