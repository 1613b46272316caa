"""Lets Ctrl-C through during a long call to LAPACK, which cannot itself be stopped."""

import atexit
import sys
import threading
from collections.abc import Callable
from contextvars import copy_context
from typing import Any, TypeVar

from fastreg.data.jobs import Job, start_thread

Result = TypeVar("Result")

# Beyond this, an eigendecomposition takes a good part of a second.
LARGEST_BRIEF_SIZE = 1000
THREAD_NAME = "fastreg long step"


def interruptibly(size: int, call: Callable[..., Result], *arguments: Any) -> Result:
    """`call(*arguments)`, which is one step of work on square matrices of this size.

    A long step runs on a thread of its own, and finishes unseen if the caller is interrupted.
    `call` must let go of the GIL, as our kernels and NumPy's `linalg` do, but not most of SciPy's.
    """
    if size <= LARGEST_BRIEF_SIZE or threading.current_thread() is not threading.main_thread():
        return call(*arguments)
    job = Job(copy_context().run, call, *arguments)
    try:
        start_thread(job.run, THREAD_NAME)
        return job.result()
    finally:
        job.cancel()  # or it might start after the wait at exit


@atexit.register
def _await_abandoned_steps() -> None:
    """OpenBLAS hangs if it is unloaded while at work. A script ended by Ctrl-C never unloads it."""
    if isinstance(getattr(sys, "last_value", None), KeyboardInterrupt) and not hasattr(sys, "ps1"):
        return
    for thread in threading.enumerate():
        if thread.name == THREAD_NAME and thread.is_alive():
            thread.join()
