"""Overlaps the stages of a pass, and shows how far it has come."""

import sys
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from itertools import repeat, takewhile
from typing import Any, Self, TypeVar

from fastreg.data.jobs import Job, Pool

Item = TypeVar("Item")
Result = TypeVar("Result")

QUIET_SECONDS = 1.0
SHARE_FORMAT = "{percentage:3.0f}%|{bar}| {elapsed}<{remaining}{postfix}"


def in_order(
    function: Callable[[Item], Result], items: Iterable[Item], threads: int
) -> Iterator[Result]:
    """`map`, with `function` running a few items ahead on other threads, if there are any.

    Items are drawn on the caller's thread, to which a database cursor may be tied.
    """
    if not threads:
        yield from map(function, items)
        return
    pool = Pool(threads, "fastreg-scan")
    pending: deque[Job[Result]] = deque()
    try:
        for item in items:
            pending.append(pool.submit(function, item))
            del item
            while pending and (len(pending) > threads or pending[0].done()):
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        for job in pending:
            job.cancel()
        pool.close()


def read_ahead(items: Iterator[Item]) -> Iterator[Item]:
    """Draw each item on another thread while the one before is in use."""
    drawn: Iterator[Any] = in_order(lambda each: next(each, None), repeat(items), 1)
    return takewhile(lambda item: item is not None, drawn)


class Progress:
    """A bar on a terminal, once the work has taken a second; elsewhere nothing."""

    def __init__(self, wanted: bool) -> None:
        self.is_shown = wanted and sys.stderr is not None and sys.stderr.isatty()
        self._bar: Any = None
        self._n_rows = 0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *failure: object) -> None:
        if self._bar is not None:
            self._bar.close()

    def advance(self, n_rows: int, done: float | None) -> None:
        if not self.is_shown:
            return
        if self._bar is None:
            from tqdm import tqdm

            style: dict[str, Any] = {"total": 1, "bar_format": SHARE_FORMAT}
            if done is None:
                style = {"unit": " rows", "unit_scale": True}
            self._bar = tqdm(delay=QUIET_SECONDS, leave=False, miniters=0, **style)
        self._n_rows += n_rows
        if self._bar.total is None:
            self._bar.update(n_rows)
        elif done is not None:
            self._bar.set_postfix_str(f"{self._n_rows:,} rows", refresh=False)
            self._bar.update(min(done, 1) - self._bar.n)
