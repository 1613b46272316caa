"""How many threads to use, and the sharing of tasks among them."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TypeVar

from fastreg.data.jobs import Pool

State = TypeVar("State")
Answer = TypeVar("Answer")

MOST_HELPERS = 256

_pool = Pool(MOST_HELPERS, "fastreg")
_chosen_threads: int | None = None
_allowance: ContextVar[int | None] = ContextVar("allowance", default=None)


def _forget_threads() -> None:
    global _pool
    _pool = Pool(MOST_HELPERS, "fastreg")


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget_threads)


def set_num_threads(count: int | None) -> None:
    """Use `count` threads from now on; `None` restores the default."""
    global _chosen_threads
    if count is not None and (not isinstance(count, int) or count < 1):
        raise ValueError(f"count must be a positive integer or None, not {count!r}")
    _chosen_threads = count


def get_num_threads() -> int:
    """The number chosen, else `FASTREG_NUM_THREADS`, `OMP_NUM_THREADS` or the usable cores."""
    if (allowed := _allowance.get()) is not None:
        return allowed
    if _chosen_threads is not None:
        return _chosen_threads
    for name in ("FASTREG_NUM_THREADS", "OMP_NUM_THREADS"):
        value = os.environ.get(name, "")
        if value.isdecimal() and int(value) > 0:
            return int(value)
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


@contextmanager
def using_threads(count: int) -> Iterator[None]:
    """The calling thread's share, while others work beside it."""
    token = _allowance.set(count)
    try:
        yield
    finally:
        _allowance.reset(token)


def run_tasks(
    n_tasks: int,
    begin: Callable[[], State],
    step: Callable[[State, int], object],
    *,
    most_threads: int | None = None,
    repeatable: bool = False,
) -> list[State]:
    """Call `step(state, task)` for every task, with one `begin()` state a thread; return those.

    The caller works too, so Ctrl-C is seen between tasks and a busy pool cannot block it. Threads
    take whichever task is next, unless `repeatable` fixes which tasks share a state.
    """
    n_lanes = 1 if n_tasks < 2 else min(n_tasks, get_num_threads(), most_threads or n_tasks)
    queue = iter(range(n_tasks))
    failed = False

    def work(lane: int) -> State:
        nonlocal failed
        try:
            state = begin()
            for task in range(lane, n_tasks, n_lanes) if repeatable else queue:
                if failed:
                    break
                step(state, task)
        except BaseException:
            failed = True
            raise
        return state

    if n_lanes == 1:
        return [work(0)]
    try:
        jobs = [_pool.submit(work, lane) for lane in range(1, n_lanes)]
        states = [work(0)]
        for lane, job in enumerate(jobs, 1):
            if not job.cancel():
                states.append(job.result())
            elif repeatable:
                states.append(work(lane))
    finally:
        failed = True
    return states


def each_on_threads(
    count: int, task: Callable[[int], Answer], most_threads: int | None = None
) -> list[Answer]:
    """`task` of each index, on threads."""
    answers: dict[int, Answer] = {}

    def step(_: None, index: int) -> None:
        answers[index] = task(index)

    run_tasks(count, lambda: None, step, most_threads=most_threads)
    return [answers[index] for index in range(count)]
