"""CSV text, and ways to spoil it."""

import io

import numpy as np
from scan_data import sales

import fastreg as fr

TABLE = sales()
CLEAN = TABLE.to_csv(index=False)
HEADER, *LINES = CLEAN.splitlines(keepends=True)
NOTES = np.resize(['a, "b"\nc', "plain", "", "x;y\r\n\n", '"'], 400)


def saved(table=TABLE, **options):
    return table.to_csv(**{"index": False} | options)


def rows_of(text, target="price", **options):
    return fr.scan(io.BytesIO(text.encode() if isinstance(text, str) else text), target, **options)


def with_cell(column, value, row=300):
    table = TABLE.astype(object)
    table.loc[row, column] = value
    return saved(table)


def with_line(line, row=300):
    return "".join([HEADER, *LINES[:row], line, *LINES[row:]])


def lines_of(header, row, n_rows=40):
    return "\n".join([header, *map(row, range(n_rows))])
