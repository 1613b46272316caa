import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal
from oracles import problem
from scipy import sparse

import fastreg as fr


def test_three_way_split():
    X, y, _ = problem(100)
    frame = pd.DataFrame(X).set_index(np.arange(100)[::-1])
    given = np.arange(100), X, sparse.csc_array(X), frame, pl.Series(y), pa.array(y), y.tolist()
    parts = fr.train_validation_test_split(*given, validation=0.1, test=25)
    assert [len(part[0]) for part in parts] == [65, 10, 25]
    assert_array_equal(np.sort(np.concatenate([part[0] for part in parts])), np.arange(100))
    for rows, dense, compressed, table, *columns in parts:
        for found in (dense, compressed.toarray(), table):
            assert_array_equal(found, X[rows])
        for found in columns:
            assert_array_equal(found, y[rows])
    other = fr.train_validation_test_split(given[0], validation=0.1, test=25, seed=1)
    assert not np.array_equal(other.test, parts.test[0])


@pytest.mark.parametrize("seed", range(10))
def test_split_keeps_groups_whole_and_no_part_empty(seed):
    random = np.random.default_rng(seed)
    groups = random.permutation(np.repeat(np.arange(3 + seed), 1 + random.zipf(1.5, 3 + seed) % 99))
    parts = fr.train_validation_test_split(groups, groups=groups, test=0.01, seed=seed)
    assert all(map(len, parts))
    assert sum(len(set(part)) for part in parts) == 3 + seed


def test_split_in_order_and_bad_sizes():
    parts = fr.train_validation_test_split(np.arange(10), shuffle=False)
    assert [part.tolist() for part in parts] == [[0, 1, 2, 3, 4, 5], [6, 7], [8, 9]]
    for arrays, options, message in [
        ([range(10)], {"test": 0.8}, "no rows to train"),
        ([range(10)], {"test": 0}, "test must be"),
        ([range(10), range(9)], {}, "same number of rows"),
        ([range(2)], {}, "3 parts"),
    ]:
        with pytest.raises(ValueError, match=message):
            fr.train_validation_test_split(*arrays, **options)
