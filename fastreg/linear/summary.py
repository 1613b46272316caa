"""Lays out a fitted model for a terminal, a notebook or a data frame."""

import math
import textwrap
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from html import escape
from importlib import import_module
from typing import Any, Literal
from unicodedata import combining, east_asian_width

from fastreg.data.options import check_choice
from fastreg.kernels.arrays import Floats

MOST_ROWS_SHOWN = 200
NOTE_WIDTH = 88


def number(value: float, digits: int = 5) -> str:
    if math.isnan(value):
        return "-"
    if 10**digits <= abs(value) < 1e9:
        return f"{value:.0f}"
    return f"{value:#.{digits}g}".removesuffix(".") if value else "0"


def with_error(value: float, error: float) -> str:
    """Both to the decimal place of the error's third digit."""
    if not 1e-9 * abs(value) < error < math.inf:
        return number(value)
    power = math.floor(math.log10(error))
    if -5 < power < 9:
        return " ± ".join(f"{each:.{max(2 - power, 0)}f}" for each in (value, error))
    return f"({value / 10.0**power:.2f} ± {error / 10.0**power:.2f})e{power:+03}"


def quantity(value: float) -> str:
    """A number of rows, which frequency weights and forgetting make fractional."""
    return f"{value:,.2f}".rstrip("0").removesuffix(".")


def probability(value: float) -> str:
    return "<1e-300" if value < 1e-300 else number(value, 3)


def printable(text: str) -> str:
    """A name from the user's data cannot break a line or steer the terminal."""
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)


def screen_width(text: str) -> int:
    if text.isascii():
        return len(text)
    return sum(0 if combining(c) else 1 + (east_asian_width(c) in "WF") for c in text)


def as_html(text: str) -> str:
    return escape(printable(text))


@dataclass(frozen=True, eq=False)
class Section:
    """The table for one target. `columns` maps a frame's column name to a heading and values."""

    target: str
    title: str
    terms: Sequence[str]
    columns: Mapping[str, tuple[str, Floats]]
    statistics: Sequence[tuple[str, str]]

    def cells(self) -> list[list[str]]:
        rows = [["", *(heading for heading, _ in self.columns.values())]]
        for index, term in enumerate(self.terms[:MOST_ROWS_SHOWN]):
            row = [term]
            for key, (_, values) in self.columns.items():
                if key == "pvalue":
                    row.append(probability(values[index]))
                else:
                    row.append(number(values[index], 4 if key in ("t", "z") else 5))
            rows.append(row)
        return rows


@dataclass(frozen=True, eq=False, repr=False)
class Summary:
    """A fit's tables. It prints in a terminal, renders in a notebook, and converts to a frame."""

    sections: Sequence[Section]
    notes: Sequence[str] = ()

    def _notes(self) -> list[str]:
        hidden = len(self.sections[0].terms) - MOST_ROWS_SHOWN
        return [f"{hidden:,} more rows are in to_frame()."] * (hidden > 0) + list(self.notes)

    def __repr__(self) -> str:
        lines: list[str] = []
        for section in self.sections:
            rows = [[printable(cell) for cell in row] for row in section.cells()]
            first, *widths = (max(map(screen_width, column)) for column in zip(*rows, strict=True))
            table = [
                "  ".join(
                    [name + " " * (first - screen_width(name)), *map(str.rjust, cells, widths)]
                )
                for name, *cells in rows
            ]
            rule = "-" * len(table[0])
            lines += [printable(section.title), rule, table[0], *table[1:], rule]
            label_width = max((len(label) for label, _ in section.statistics), default=0)
            lines += [f"{label:<{label_width}}  {text}" for label, text in section.statistics]
            lines.append("")
        lines += (textwrap.fill(printable(note), NOTE_WIDTH) for note in self._notes())
        return "\n".join(lines).rstrip()

    def _repr_html_(self) -> str:
        def row(name: str, cells: Sequence[str], tag: str = "td") -> str:
            rest = "".join(f'<{tag} style="text-align:right">{as_html(c)}</{tag}>' for c in cells)
            return f'<tr><th style="text-align:left">{as_html(name)}</th>{rest}</tr>'

        # The class keeps MathJax from reading dollar signs in names as formulas.
        parts = ['<div class="tex2jax_ignore mathjax_ignore">']
        for section in self.sections:
            heading, *body = section.cells()
            parts += [
                f"<p><b>{as_html(section.title)}</b></p>",
                f"<table><thead>{row('', heading[1:], 'th')}</thead><tbody>",
                *(row(name, cells) for name, *cells in body),
                "</tbody></table><table><tbody>",
                *(row(label, [text]) for label, text in section.statistics),
                "</tbody></table>",
            ]
        parts += (f"<p>{as_html(note)}</p>" for note in self._notes())
        return "\n".join([*parts, "</div>"])

    def to_frame(self, library: Literal["pandas", "polars", "pyarrow"] = "pandas") -> Any:
        """One row for each term, at full precision. pandas gets the terms as its index."""
        check_choice("library", library, ("pandas", "polars", "pyarrow"))
        sections = self.sections
        labels = {"term": [term for section in sections for term in section.terms]}
        if len(sections) > 1:
            labels = {"target": [s.target for s in sections for _ in s.terms], **labels}
        data = labels | {
            key: [float(value) for section in sections for value in section.columns[key][1]]
            for key in sections[0].columns
        }
        module = import_module(library)
        if library == "pyarrow":
            return module.table(data)
        frame = module.DataFrame(data)
        return frame.set_index(list(labels)) if library == "pandas" else frame
