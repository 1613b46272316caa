"""A small table with a category, weights and clusters, and its fit by an independent route."""

import numpy as np
import pandas as pd
import pytest
from oracles import assert_same_fit, by_svd

from fastreg.data.scan import blocks, columnar, feeds, files, gathering, text


def sales(n=400, seed=0):
    """Sorted by region, so that "west" first shows near the end."""
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(
        {
            "size": rng.uniform(20, 3000, n).round(2),
            "rooms": rng.integers(1, 7, n),
            "region": np.sort(rng.choice(["east", "north", "west"], n, p=[0.5, 0.4, 0.1])),
            "age": rng.standard_normal(n).round(4),
        }
    )
    price = 0.01 * table["size"] + 2 * table.rooms - table.age + 5 * (table.region == "west")
    return table.assign(price=(price + rng.standard_normal(n)).round(4))


def design(table):
    dummies = [table.region == level for level in ("north", "west")]
    return np.column_stack([table["size"], table.rooms, *dummies, table.age]).astype(float)


def assert_fits(fit, table, weights=None):
    assert fit.names == ("size", "rooms", "region[north]", "region[west]", "age")
    assert fit.n_obs == len(table)
    assert_same_fit(fit, by_svd(design(table), table.price, weights), 1e-9)


def in_batches(size, *arrays):
    return [
        tuple(each[start : start + size] for each in arrays)
        for start in range(0, arrays[0].shape[0], size)
    ]


@pytest.fixture
def small_batches(monkeypatch):
    """A few hundred rows then take the route of a large file."""
    for module, name, value in [
        (gathering, "BATCH_CELLS", 300),
        (feeds, "BATCH_CELLS", 300),
        (gathering, "FEWEST_CELLS", 100),
        (gathering, "MOST_CELLS", 200),
        (gathering, "FEWEST_ROWS_A_PIECE", 5),
        (gathering, "ROWS_TO_JUDGE_TEXT", 30),
        (blocks, "BLOCK_BYTES", 2000),
        (columnar, "LARGEST_LOADED_BYTES", 5000),
        (files, "LARGEST_LOADED_BYTES", 5000),
        (text, "BYTES_A_COLUMN", 1),
    ]:
        monkeypatch.setattr(module, name, value)
