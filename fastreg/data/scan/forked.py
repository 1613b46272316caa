"""polars hangs in a forked process, since its threads stay behind. A fresh one runs it instead."""

import os
import pickle
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from typing import Any, TypeVar

from fastreg.data.jobs import Guard

Result = TypeVar("Result")

IMPORTING_PROCESS = os.getpid()
FORKED_WITHOUT_EXEC = 0x40  # Linux's flag, which shows a fork from before this module was loaded


def _was_forked() -> bool:
    with suppress(OSError), open("/proc/self/stat", "rb") as status:
        if int(status.read().rpartition(b")")[2].split()[6]) & FORKED_WITHOUT_EXEC:
            return True
    return os.getpid() != IMPORTING_PROCESS


class _Interpreter:
    """Answers one call at a time, and ends when this process does."""

    def __init__(self) -> None:
        from subprocess import PIPE, Popen

        self.guard = Guard()
        self.process: Any = Popen(
            [sys.executable, "-P", "-c", f"import {__name__} as m; m.serve()"],
            stdin=PIPE,
            stdout=PIPE,
            env=os.environ | {"PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))},
            start_new_session=True,  # Ctrl-C is for the caller
        )

    def call(self, function: Callable[[bytes], Result], block: bytes) -> Result:
        result: Result = self.guard.run(self._ask, function, block)
        if isinstance(result, Exception):
            raise result
        return result

    def _ask(self, function: Callable[[bytes], object], block: bytes) -> Any:
        try:
            pickle.dump((function, block), self.process.stdin, pickle.HIGHEST_PROTOCOL)
            self.process.stdin.flush()
            return pickle.load(self.process.stdout)
        except BaseException:
            self.process.kill()  # or the next call would get this one's answer
            _interpreter.cache_clear()
            raise


@cache
def _interpreter(process: int) -> _Interpreter:
    return _Interpreter()


@cache
def _is_unsafe(process: int) -> bool:
    """Asked before this process itself loads polars."""
    return "polars" in sys.modules and _was_forked()


def caller() -> Callable[[Callable[[bytes], Result], bytes], Result]:
    """What calls a function that uses polars. Ask for it before importing that."""
    if _is_unsafe(os.getpid()):
        return _interpreter(os.getpid()).call
    return lambda function, block: function(block)


def serve() -> None:
    with suppress(EOFError, BrokenPipeError, pickle.UnpicklingError):
        while True:
            function, block = pickle.load(sys.stdin.buffer)
            try:
                result = function(block)
            except Exception as error:
                result = error
            pickle.dump(result, sys.stdout.buffer, pickle.HIGHEST_PROTOCOL)
            sys.stdout.buffer.flush()
