"""Times fastreg beside its rivals, and keeps the rows of the table of ratios."""

import math
import time
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

import numpy as np

MOST_ROUNDS = 3000


class Pace(NamedTuple):
    """How long each side gets, in seconds."""

    pause: float  # for the last contestant's idle BLAS threads to stop spinning
    each: float
    fewest_rounds: int
    slow: float  # a rival this slow is timed by its first call, of which warming up is little


CAREFUL = Pace(pause=0.3, each=1.0, fewest_rounds=3, slow=5)
QUICK = Pace(pause=0.1, each=0.1, fewest_rounds=2, slow=1.5)


@dataclass
class Row:
    job: str
    ours: float
    rival: str
    theirs: float
    target: float | None
    limit: float | None
    note: str = ""
    # Where and how it was measured.
    source: str = ""
    headline: str = ""
    variant: str = ""
    threads: int = 0
    # The survey's rows say what they time, so that they can be grouped.
    feature: str = ""
    interface: str = ""
    n_rows: int = 0
    reshaped: bool = False

    @property
    def ratio(self):
        return self.theirs / self.ours


class SelfTimed(NamedTuple):
    """What a rival in another process returns, having warmed up and timed itself."""

    seconds: float
    answer: object


def timed(call):
    start = time.perf_counter()
    answer = call()
    return time.perf_counter() - start, answer


class Race:
    """Each side is warmed up, then given the same time; its best round counts."""

    def __init__(self, benchmark, rows, tiny, pace=CAREFUL):
        self.benchmark, self.rows, self.tiny, self.pace = benchmark, rows, tiny, pace

    def _warm_up(self, call):
        if self.tiny:
            return *timed(call), 1
        time.sleep(self.pace.pause)
        seconds, answer = timed(call)
        # The first call may have paid for imports.
        if seconds < self.pace.slow and not isinstance(answer, SelfTimed):
            seconds, answer = timed(call)
        rounds = max(int(self.pace.each / seconds), self.pace.fewest_rounds)
        return seconds, answer, min(rounds, MOST_ROUNDS)

    def best(self, call):
        seconds, answer, rounds = self._warm_up(call)
        if isinstance(answer, SelfTimed):
            return answer
        if seconds < self.pace.slow:
            seconds = min([seconds, *(timed(call)[0] for _ in range(rounds - 1))])
        return seconds, answer

    def __call__(self, job, ours, rivals, check, target=None, limit=None):
        """Add a row for the fastest of `rivals`, a mapping from names to calls.

        `check(our_answer, their_answer)` asserts that they agree, and may return a note for the
        row. `limit` is the time in seconds that the machine could not beat.
        """
        _, our_answer, rounds = self._warm_up(ours)
        self.benchmark.pedantic(ours, rounds=rounds)
        seconds = self.benchmark.stats.stats.min
        rows = []
        for name, call in rivals.items():
            theirs, answer = self.best(call)
            rows.append(
                Row(job, seconds, name, theirs, target, limit, check(our_answer, answer) or "")
            )
        self.benchmark.extra_info["rivals"] = {row.rival: row.theirs for row in rows}
        self.rows.append(min(rows, key=lambda row: row.theirs))
        return self.rows[-1]


@cache
def machine_rates(tiny):
    """Bytes read a second, and floating-point operations a second in `dgemm`."""
    vector, matrix = np.ones(1000 if tiny else 50_000_000), np.ones((20 if tiny else 2000,) * 2)
    rows = vector.reshape(-1, 1000)
    reads = [lambda: vector @ vector, lambda: rows @ rows[0]]
    read = min(timed(call)[0] for call in reads for _ in range(7))
    multiply = min(timed(lambda: matrix @ matrix)[0] for _ in range(5))
    return vector.nbytes / read, 2 * len(matrix) ** 3 / multiply


def duration(seconds):
    for unit, size in (("s", 1), ("ms", 1e-3), ("µs", 1e-6)):
        if seconds >= size or unit == "µs":
            digits = max(0, 2 - int(math.log10(max(seconds / size, 1))))
            return f"{seconds / size:.{digits}f} {unit}"
    raise AssertionError


def times(ratio):
    return f"{ratio:,.{2 if ratio < 3 else 1 if ratio < 10 else 0}f}x"


def cells(row):
    missed = row.target is not None and row.ratio < row.target
    return [
        row.job,
        duration(row.ours),
        duration(row.limit) if row.limit else "",
        row.rival,
        duration(row.theirs),
        times(row.ratio),
        "" if row.target is None else f"{round(row.target, 3):,g}x" + ", **missed**" * bool(missed),
        row.note,
    ]


def table(rows):
    """In Markdown."""
    lines = [["Job", "fastreg", "Limit", "Against", "Its time", "Ratio", "Target", "Note"]]
    lines += map(cells, rows)
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    lines.insert(1, ["-" * width for width in widths])
    return ["| " + " | ".join(map(str.ljust, line, widths)) + " |" for line in lines]
