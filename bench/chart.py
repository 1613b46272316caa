"""The README's chart: how many times faster each headline is than its fastest rival."""

import re

import matplotlib
from matplotlib.figure import Figure
from racing import duration, times


def draw(rows, path):
    rows = sorted(rows, key=lambda row: row.ratio)
    figure = Figure(figsize=(9, 0.7 + 0.34 * len(rows)), layout="constrained")
    axes = figure.subplots()
    labels, ratios = [row.headline for row in rows], [row.ratio for row in rows]
    axes.barh(labels, [ratio - 1 for ratio in ratios], 0.62, left=1, color="#2b6cb0")
    for place, row in enumerate(rows):
        rival = re.sub(r"`|\(.*\)|, `tol=.*", "", row.rival)
        text = f"{times(row.ratio)}: {duration(row.ours)}; {rival} {duration(row.theirs)}"
        is_inside = row.ratio > max(ratios) ** 0.6
        axes.annotate(
            text,
            (row.ratio, place),
            (-5 if is_inside else 5, 0),
            textcoords="offset points",
            ha="right" if is_inside else "left",
            va="center",
            color="white" if is_inside else "black",
            fontsize=9,
        )
    axes.set(xscale="log", xlim=(1, None), xlabel="Times faster than the rival, on two cores")
    axes.xaxis.set_major_formatter("{x:,.0f}x")
    axes.spines[["top", "right"]].set_visible(False)
    axes.tick_params("y", length=0)
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "fastreg"}):
        figure.savefig(path, metadata={"Date": None} if path.suffix == ".svg" else None)
