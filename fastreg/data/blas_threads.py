"""Keeps the BLAS's own threads off the cores that ours are using."""

import os
import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import cache
from typing import Any, NamedTuple

from fastreg.data.jobs import Guard

# Between these sizes the BLAS would wake its threads, gain little, and leave them spinning on our
# cores for a tenth of a second.
SMALLEST_THREADED_FACTOR = 32
SMALLEST_FACTOR_WORTH_THREADS = 800

OPENBLAS_SETTERS = [
    f"{prefix}openblas_set_num_threads{suffix}"
    for prefix in ("", "scipy_")
    for suffix in ("", "64_", "_64")
]


class _Library(NamedTuple):
    get_count: Callable[[], int]
    set_count: Callable[[int], object]
    is_process_wide: bool


@cache
def _libraries() -> list[_Library]:
    from threadpoolctl import ThreadpoolController

    return list(map(_control, ThreadpoolController().select(user_api="blas").lib_controllers))


def _control(library: Any) -> _Library:
    if library.internal_api == "openblas" and library.threading_layer != "openmp":
        # threadpoolctl's own setter obeys only the first thread that calls it.
        for name in OPENBLAS_SETTERS:
            if hasattr(library.dynlib, name):
                return _Library(library.get_num_threads, getattr(library.dynlib, name), True)
    return _Library(library.get_num_threads, library.set_num_threads, False)


class _Limit:
    def __init__(self) -> None:
        self.guard = Guard()
        self.users: dict[object, bool] = {}  # whether each is on the main thread
        # Each is kept until it is restored, so that Ctrl-C at any point cannot lose it.
        self.counts: dict[int, int] = {}

    def apply(self, is_main: bool) -> None:
        """Set the libraries to suit the present users."""
        for index, library in enumerate(_libraries()):
            # A library that may keep a count for each thread is left to the main one.
            if not (library.is_process_wide or is_main):
                continue
            if self.users if library.is_process_wide else any(self.users.values()):
                if index not in self.counts:
                    self.counts[index] = library.get_count()
                    library.set_count(1)
            elif index in self.counts:
                library.set_count(self.counts[index])
                del self.counts[index]


_limit = _Limit()


def _forget_users() -> None:
    global _limit
    if _limit.counts:
        _limit.users.clear()
        _limit.apply(is_main=True)
    _limit = _Limit()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget_users)


@contextmanager
def serial_blas() -> Iterator[None]:
    """Hold the BLAS to one thread, until the last user has left."""
    limit, me, is_main = _limit, object(), threading.current_thread() is threading.main_thread()
    try:
        limit.users[me] = is_main
        limit.guard.run(limit.apply, is_main)
        yield
    finally:
        # Ctrl-C can strike at any call, so none comes before the user is struck off.
        limit.users.pop(me, None)
        limit.guard.run(limit.apply, is_main)


_UNLIMITED = nullcontext()


def blas_for(size: int) -> AbstractContextManager[None]:
    """The BLAS threading that suits work on square matrices of this size."""
    if SMALLEST_THREADED_FACTOR <= size < SMALLEST_FACTOR_WORTH_THREADS:
        return serial_blas()
    return _UNLIMITED
