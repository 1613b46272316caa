"""Lets Ctrl-C through during a long call to LAPACK, which cannot itself be stopped."""

import atexit
import sys
import threading
from collections.abc import Callable
from concurrent.futures import Future, wait
from contextvars import copy_context
from typing import Any, TypeVar

Result = TypeVar("Result")

# Beyond this, an eigendecomposition takes a good part of a second.
LARGEST_BRIEF_SIZE = 1000
THREAD_NAME = "fastreg long step"
# On Windows, a wait with no timeout is deaf to Ctrl-C.
WAIT_SECONDS = 0.1


def interruptibly(size: int, call: Callable[..., Result], *arguments: Any) -> Result:
    """`call(*arguments)`, which is one step of work on square matrices of this size.

    A long step runs on a thread of its own, and finishes unseen if the caller is interrupted.
    `call` must let go of the GIL, as our kernels and NumPy's `linalg` do, but not most of SciPy's.
    """
    if size <= LARGEST_BRIEF_SIZE or threading.current_thread() is not threading.main_thread():
        return call(*arguments)
    future: Future[Result] = Future()

    def work() -> None:
        try:
            future.set_result(call(*arguments))
        except BaseException as error:
            future.set_exception(error)

    threading.Thread(target=copy_context().run, args=(work,), name=THREAD_NAME, daemon=True).start()
    while not future.done():
        wait([future], WAIT_SECONDS)
    return future.result()


@atexit.register
def _await_abandoned_steps() -> None:
    """OpenBLAS hangs if it is unloaded while at work. A script ended by Ctrl-C never unloads it."""
    if isinstance(getattr(sys, "last_value", None), KeyboardInterrupt) and not hasattr(sys, "ps1"):
        return
    for thread in threading.enumerate():
        if thread.name == THREAD_NAME:
            thread.join()
