"""The limit on the BLAS's threads holds in any thread, and never outlives its users."""

import itertools
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from types import SimpleNamespace

import pytest
from threadpoolctl import threadpool_info, threadpool_limits

import fastreg as fr
from fastreg.data import blas_threads
from fastreg.data.blas_threads import serial_blas


@pytest.fixture(autouse=True)
def three_blas_threads():
    fr.ols([[0.0], [1.0], [3.0]], [1.0, 2.0, 2.0])
    with threadpool_limits(3, user_api="blas"):
        yield


def openblas_counts():
    found = [each for each in threadpool_info() if each.get("threading_layer") == "pthreads"]
    if not found:
        pytest.skip("needs OpenBLAS on its own threads")
    return {each["num_threads"] for each in found if each["internal_api"] == "openblas"}


@pytest.mark.parametrize("exits", list(itertools.permutations(range(3))))
def test_the_limit_lasts_until_the_last_thread_leaves(exits):
    with ThreadPoolExecutor(1) as first, ThreadPoolExecutor(1) as second, ExitStack() as cleanup:
        callers = [
            lambda *call: first.submit(*call).result(),
            lambda function, *arguments: function(*arguments),
            lambda *call: second.submit(*call).result(),
        ]
        stacks = [cleanup.enter_context(ExitStack()) for _ in callers]
        for call, stack in zip(callers, stacks, strict=True):
            call(stack.enter_context, serial_blas())
            assert openblas_counts() == {1}
        for index in exits:
            assert openblas_counts() == {1}
            callers[index](stacks[index].close)
        assert openblas_counts() == {3}


def test_a_count_that_each_thread_keeps_is_put_back_in_that_thread(monkeypatch):
    own = threading.local()
    library = SimpleNamespace(
        internal_api="mkl",
        get_num_threads=lambda: getattr(own, "count", 8),
        set_num_threads=lambda count: setattr(own, "count", count),
    )
    monkeypatch.setattr(blas_threads, "_libraries", lambda: [blas_threads._control(library)])
    with ThreadPoolExecutor(1) as pool, ExitStack() as other:
        with serial_blas():
            assert library.get_num_threads() == 1
            pool.submit(other.enter_context, serial_blas()).result()
        assert library.get_num_threads() == 8
        pool.submit(other.close).result()
        assert pool.submit(library.get_num_threads).result() == 8
