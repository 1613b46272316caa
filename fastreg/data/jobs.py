"""Hands calls to other threads in a way that Ctrl-C cannot damage.

`concurrent.futures` locks in Python code. An interrupt there can leave a lock held for good, or
come out as a `RuntimeError`. Here each step is one call to a lock, list or queue written in C.
"""

import atexit
import os
import threading
from _thread import LockType, start_new_thread
from collections.abc import Callable
from functools import partial
from queue import SimpleQueue
from typing import Any, Generic, TypeVar

Result = TypeVar("Result")

# On Windows, a wait with no timeout is deaf to Ctrl-C.
WAIT_SECONDS = 0.1


class Guard:
    """Lets one thread at a time make a call.

    From Python 3.14, Ctrl-C on the way into a `with` can leave its lock held. This lock knows its
    owner, so it is safe to release whether or not it was taken.
    """

    def __init__(self) -> None:
        self._lock = threading.RLock()

    def run(self, call: Callable[..., Result], *arguments: Any) -> Result:
        try:
            self._lock.acquire()
            return call(*arguments)
        finally:
            try:  # noqa: SIM105 - Ctrl-C could strike in `suppress`
                self._lock.release()
            except RuntimeError:
                pass


class Job(Generic[Result]):
    """A call that one thread runs, and whose result another collects once."""

    def __init__(self, call: Callable[..., Result], *arguments: Any) -> None:
        # Whoever takes the call from this list has claimed it.
        self._unclaimed = [partial(call, *arguments)]
        self._errors: list[BaseException] = []
        self._busy = threading.Lock()
        self._busy.acquire()

    def _claim(self) -> Callable[[], Result] | None:
        try:
            return self._unclaimed.pop()
        except IndexError:
            return None

    def run(self) -> None:
        try:
            if call := self._claim():
                self._result = call()
        except BaseException as error:
            self._errors.append(error)
        finally:
            call = None
            self._busy.release()

    def cancel(self) -> bool:
        """Whether this was in time to keep the call from starting."""
        return self._claim() is not None

    def done(self) -> bool:
        return not self._busy.locked()

    def result(self) -> Result:
        while not self._busy.acquire(timeout=WAIT_SECONDS):
            pass
        if self._errors:
            raise self._errors.pop()
        return self._result


def start_thread(target: Callable[[], object], name: str) -> None:
    """Run `target` on a new daemon thread.

    `Thread.start` locks in Python code too, and Ctrl-C there can block every later thread of the
    process. So it is called from a bare thread, which signals never interrupt.
    """
    starting = Job(lambda: threading.Thread(target=target, name=name, daemon=True).start())
    start_new_thread(starting.run, ())
    starting.result()


class Pool:
    """Starts threads as jobs need them, up to `size`, and keeps them until it is closed."""

    def __init__(self, size: int, name: str) -> None:
        self._size, self._name = size, name
        self._jobs: SimpleQueue[Job[Any] | None] = SimpleQueue()
        self._idle: list[None] = []
        self._n_threads = 0

    def submit(self, call: Callable[..., Result], *arguments: Any) -> Job[Result]:
        job = Job(call, *arguments)
        try:
            self._idle.pop()
        except IndexError:
            if self._n_threads < self._size:
                start_thread(self._serve, self._name)
                self._n_threads += 1
        self._jobs.put(job)
        return job

    def close(self) -> None:
        """The threads end after the jobs that are not cancelled."""
        self._jobs.put(None)

    def _serve(self) -> None:
        while job := self._jobs.get():
            with (working := threading.Lock()):
                _at_work.add(working)
                job.run()
                _at_work.discard(working)
            del job
            self._idle.append(None)
        self.close()


_at_work: set[LockType] = set()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_at_work.clear)


@atexit.register
def _await_abandoned_jobs() -> None:
    """A thread that is inside a library when Python shuts down can crash the process."""
    for working in list(_at_work):
        working.acquire()
