"""The thread pool, and its truce with the BLAS's own threads."""

import os
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError, ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar
from functools import cache
from typing import Any, NoReturn, TypeVar

State = TypeVar("State")
Answer = TypeVar("Answer")

# Between these sizes the BLAS would wake its threads, gain little, and leave them spinning on our
# cores for a tenth of a second.
SMALLEST_THREADED_FACTOR = 32
SMALLEST_FACTOR_WORTH_THREADS = 800


class _Shared:
    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.pool: ThreadPoolExecutor | None = None
        self.blas_users: set[object] = set()
        # Kept until it is restored, so that Ctrl-C at any point cannot lose it.
        self.blas_threads: list[tuple[Any, int]] = []

    def limit_blas(self) -> None:
        if not self.blas_threads:
            self.blas_threads = [(library, library.num_threads) for library in _blas_libraries()]
        for library, _ in self.blas_threads:
            library.set_num_threads(1)

    def restore_blas(self) -> None:
        for library, count in self.blas_threads:
            library.set_num_threads(count)
        self.blas_threads = []


_shared = _Shared()
_chosen_threads: int | None = None
_allowance: ContextVar[int | None] = ContextVar("allowance", default=None)


def _forget_threads() -> None:
    global _shared
    _shared.restore_blas()
    _shared = _Shared()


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


def _abandoned(*args: object) -> NoReturn:
    raise CancelledError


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
    with _shared.lock:
        if _shared.pool is None:
            _shared.pool = ThreadPoolExecutor(256, thread_name_prefix="fastreg")
        futures = [_shared.pool.submit(work, lane) for lane in range(1, n_lanes)]
    try:
        states = [work(0)]
        for lane, future in enumerate(futures, 1):
            if not future.cancel():
                states.append(future.result())
            elif repeatable:
                states.append(work(lane))
    finally:
        failed = True
        # The pool may hold `work` a while longer, and must not keep the user's data alive.
        begin = step = _abandoned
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


@cache
def _blas_libraries() -> list[Any]:
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas").lib_controllers


@contextmanager
def serial_blas() -> Iterator[None]:
    """Hold the BLAS to one thread. The limit is process-wide, so the last user lifts it."""
    shared, me = _shared, object()
    try:
        with shared.lock:
            if not shared.blas_users:
                shared.limit_blas()
            shared.blas_users.add(me)
        yield
    finally:
        with shared.lock:
            shared.blas_users.discard(me)
            if not shared.blas_users:
                shared.restore_blas()


_UNLIMITED = nullcontext()


def blas_for(size: int) -> AbstractContextManager[None]:
    """The BLAS threading that suits work on square matrices of this size."""
    if SMALLEST_THREADED_FACTOR <= size < SMALLEST_FACTOR_WORTH_THREADS:
        return serial_blas()
    return _UNLIMITED
