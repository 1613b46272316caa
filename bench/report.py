"""Writes measured rows into the manual, and draws its chart.

    ci/bench --save-rows rows.json
    PYTHONPATH=bench .venv/bin/python -P bench/report.py rows.json

A row replaces that of the same job. The survey's tables are replaced whole, and the
figures that its text and the README quote are printed.
"""

import json
import re
import sys
from collections import defaultdict
from pathlib import Path
from statistics import median

from chart import draw
from headlines import HEADLINES
from racing import Row, cells, duration, times

DOCS = Path(__file__).parents[1] / "docs"
SECTIONS = {
    "Least squares and ridge": ["least_squares"],
    "Lasso": ["lasso"],
    "Cross-validation and assessment": ["cross_validation", "assessment"],
    "Subsets": ["subsets"],
    "Files and streams": ["streams", "partial_fit"],
    "SGD": ["sgd"],
    "GLMs, Huber and quantile regression": ["glm"],
    "Optimisers and networks": ["optimizers", "networks"],
    "Curves": ["curves", "local"],
    "Start-up, pools and Ctrl-C": ["overheads"],
}
MOST_ROWS_OF_SMALL_AND_MEDIUM = (1000, 99_999)


def rewrite(page, heading, change):
    """Pass the cells below the header of the first table under `heading` through `change`."""
    text = (DOCS / page).read_text("utf-8")
    found = re.search(rf"(?ms)^## {re.escape(heading)}$.*?^\|---[-|]*\n((?:\|[^\n]*\n)*)", text)
    old = [[cell.strip() for cell in line[1:-1].split("|")] for line in found[1].splitlines()]
    new = "".join(re.sub(" +", " ", f"| {' | '.join(line)} |\n") for line in change(old))
    (DOCS / page).write_text(text[: found.start(1)] + new + text[found.end(1) :], "utf-8")


def grouped(items, key):
    groups = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return groups


def merged(old, rows):
    fresh = grouped(map(cells, rows), lambda line: line[0])
    return [line for same in (grouped(old, lambda line: line[0]) | fresh).values() for line in same]


def by_feature(rows):
    for feature, same in grouped(rows, lambda row: row.feature).items():
        sizes = grouped(
            same, lambda row: sum(row.n_rows > most for most in MOST_ROWS_OF_SMALL_AND_MEDIUM)
        )
        worst = min(same, key=lambda row: row.ratio)
        least = [times(min(row.ratio for row in sizes[k])) if sizes[k] else "" for k in range(3)]
        where = worst.job.removeprefix(f"{feature}, ")
        yield [feature, str(len(same)), *least, f"{where}, against {worst.rival}"]


def write_losers(heading, rows):
    losers = sorted((row for row in rows if row.ratio < 1), key=lambda row: row.ratio)
    lines = [[r.job, duration(r.ours), r.rival, duration(r.theirs), times(r.ratio)] for r in losers]
    rewrite("survey.md", heading, lambda _: lines)
    typical = times(median(row.ratio for row in rows))
    print(f"{heading}: {len(losers)} of {len(rows)} jobs; the median of all is {typical}")


def write_survey(rows):
    if tuned := [row for row in rows if not row.reshaped]:
        write_losers("Slower than the rival", tuned)
        rewrite("survey.md", "Every feature", lambda _: by_feature(tuned))
    if untuned := [row for row in rows if row.reshaped]:
        write_losers("On untuned shapes", untuned)


def write_scaling(rows):
    lines = [
        [f"`{r.job}`", duration(r.theirs / 10), duration(r.ours), times(10 / r.ratio)] for r in rows
    ]
    rewrite("survey.md", "Ten times the rows", lambda _: lines)


def write_headlines(settings):
    """`settings` holds the rows of the full machine, of AVX2 and of one thread."""
    runs = [{row.headline: row for row in rows if row.headline} for rows in settings]
    if not all(run.keys() == set(HEADLINES.values()) for run in runs):
        return
    lines = [
        [name, *(f"{duration(run[name].ours)}, {times(run[name].ratio)}" for run in runs[1:])]
        for name in HEADLINES.values()
    ]
    rewrite("benchmarks.md", "With AVX2, and on one thread", lambda _: lines)
    draw([runs[0][name] for name in HEADLINES.values()], DOCS / "speed.svg")


def main(path):
    rows = [Row(**json.loads(line)) for line in Path(path).read_text("utf-8").splitlines()]
    rows = list({(r.job, r.target, r.variant, r.threads, r.reshaped): r for r in rows}.values())
    settings = grouped(rows, lambda row: (row.variant, row.threads))
    variant, threads = full = max(settings, key=lambda setting: len(settings[setting]))
    files = grouped(settings[full], lambda row: row.source.removeprefix("test_"))
    for heading, names in SECTIONS.items():
        fresh = [row for name in names for row in files[name]]
        rewrite("benchmarks.md", heading, lambda old, fresh=fresh: merged(old, fresh))
    write_survey([row for row in settings[full] if row.feature])
    if files["scaling"]:
        write_scaling(files["scaling"])
    write_headlines([settings[full], settings["avx2", threads], settings[variant, 1]])


if __name__ == "__main__":
    main(sys.argv[1])
