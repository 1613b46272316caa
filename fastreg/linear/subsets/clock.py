"""The time limit of a search, and its line of progress."""

import math
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from time import monotonic

FIRST_REPORT_SECONDS = 1.0
REPORT_SECONDS = 0.2


class Clock:
    """`progress=None` reports only to a terminal. Use it in a `with`, which clears the line."""

    def __init__(self, seconds: float | None = None, progress: bool | None = False) -> None:
        self.start, self.seconds = monotonic(), seconds
        self.deadline = math.inf if seconds is None else self.start + seconds
        stream = sys.stderr
        self.reports = stream is not None and (stream.isatty() if progress is None else progress)
        self.next_report = self.start + FIRST_REPORT_SECONDS
        self.stage, self.width = "", 0
        self.ran_out = False

    def left(self) -> float:
        return self.deadline - monotonic()

    def is_up(self) -> bool:
        """Ask only with work left to do: a yes is remembered as having stopped short."""
        late = self.deadline <= monotonic()
        self.ran_out |= late
        return late

    @contextmanager
    def share(self, n_shares: int, stage: str = "") -> Iterator[None]:
        """Allow one of `n_shares` equal parts of the time that is left."""
        kept, now = (self.deadline, self.stage), monotonic()
        self.deadline, self.stage = now + (self.deadline - now) / n_shares, stage or self.stage
        try:
            yield
        finally:
            self.deadline, self.stage = kept

    def is_due(self) -> bool:
        return self.reports and monotonic() >= self.next_report

    def report(self, text: str) -> None:
        if self.is_due():
            now = monotonic()
            self.next_report = now + REPORT_SECONDS
            self._show(f"best_subset, {now - self.start:.0f} s: {self.stage}{text}")

    def _show(self, line: str) -> None:
        print(f"\r{line:{self.width}}\r", end="", file=sys.stderr, flush=True)
        self.width = len(line)

    def __enter__(self) -> "Clock":
        return self

    def __exit__(self, *_: object) -> None:
        if self.width:
            self._show("")
