"""Small fits from a user's threads: by turns or side by side. The clock here is simulated."""

import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from fastreg.kernels.turns import Referee, takes_turns

OTHERS = 3


class Pool:
    """Reports the ends of fits to a referee, at a pace that depends on its ruling."""

    def __init__(self, seed=0):
        self.referee, self.now, self.random = Referee(), 1.0, np.random.default_rng(seed)

    def pace(self, by_turns, side_by_side, seconds):
        """The mean seconds a fit over that much time."""
        start, count = self.now, 0
        while self.now < start + seconds:
            each = by_turns if self.referee.by_turns else side_by_side
            self.now += each * self.random.uniform(0.8, 1.2)
            self.referee.record(self.now, OTHERS)
            count += 1
        return (self.now - start) / count


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("by_turns", [2e-5, 3e-4, 5e-3])
@pytest.mark.parametrize("factor", [0.25, 0.6, 1.3, 2, 4])
def test_a_long_run_goes_nearly_at_the_better_pace(seed, by_turns, factor):
    seconds = max(1, 4000 * by_turns)
    pace = Pool(seed).pace(by_turns, factor * by_turns, seconds)
    assert pace < 1.08 * min(factor, 1) * by_turns


def test_the_ruling_follows_a_change_of_the_machine():
    pool = Pool()
    for side_by_side in (2e-4, 5e-5, 2e-4, 5e-5):
        pool.pace(1e-4, side_by_side, seconds=1)
        assert pool.pace(1e-4, side_by_side, seconds=1) < 1.08 * min(side_by_side, 1e-4)


def test_fits_with_no_other_under_way_change_nothing():
    referee = Referee()
    for now in range(1, 100):
        referee.record(now, 0)
        assert referee.by_turns


def test_small_fits_that_wait_for_each_other_do_not_deadlock():
    everyone = threading.Barrier(3, timeout=60)
    fit = takes_turns(lambda X: everyone.wait())
    with ThreadPoolExecutor(3) as pool:
        assert sorted(pool.map(fit, np.zeros((3, 5, 2)))) == [0, 1, 2]


def test_nested_and_failing_fits_give_each_caller_its_own_outcome():
    @takes_turns
    def inner(X, *, scale):
        if X[0] % 3 == 0:
            raise ValueError(X[0])
        return scale * X[0]

    @takes_turns
    def outer(_, X):
        try:
            return inner(X, scale=2)
        except ValueError as error:
            return -error.args[0]

    with ThreadPoolExecutor(4) as pool:
        found = list(pool.map(lambda X: outer(None, X), np.arange(300)[:, None]))
    assert found == [2 * k if k % 3 else -k for k in range(300)]
