"""Ten times the rows should cost about ten times the time at most."""

from functools import lru_cache

import numpy as np
import pytest
from every_fit import FITS
from oracles import problem
from racing import SelfTimed

ONE_COLUMN = ("KernelRegression", "LocalRegression")
rows = lru_cache(maxsize=2)(problem)


@pytest.mark.parametrize("name", FITS)
def test_ten_times_the_rows(quick_race, tiny, name):
    n, p = 1000 if tiny else 1_000_000, 1 if name in ONE_COLUMN else 11
    X, y, _ = rows(n, p)

    def fit(count):
        return FITS[name](X[:count], y[:count])

    def ten_small():
        seconds, model = quick_race.best(lambda: fit(n // 10))
        return SelfTimed(10 * seconds, model)

    def as_good(large, small):
        errors = [np.mean((model.predict(X[-500:]) - y[-500:]) ** 2) for model in (large, small)]
        assert tiny or errors[0] < 1.1 * errors[1]

    quick_race(name, lambda: fit(n), {"a tenth of the rows, times ten": ten_small}, as_good)
