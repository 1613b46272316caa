"""Keeps a column that holds dates in one batch from holding plain numbers in another."""

from typing import Any

import numpy as np

from fastreg.data.frames import Frame
from fastreg.data.inputs import whole
from fastreg.data.source import Source

KINDS = {"M": "dates", "m": "durations", None: "plain numbers"}


def _is_blank(column: Any) -> bool:
    first = (column[0] if isinstance(column, list) else column)[0]
    return bool(first != first and np.isnan(whole(column)).all())


class DatedColumns:
    """Dates are read as days, which numbers such as 20240301 or Unix times are not."""

    def __init__(self) -> None:
        self._kinds: dict[str, str | None] = {}
        self._last: dict[str, str] | None = None  # unless some column was blank, and of no kind

    def check(self, frame: Frame, source: Source) -> None:
        """`source` has rows, and was read from `frame`."""
        if frame.dated == self._last:
            return
        self._last, schema = frame.dated, source.schema
        for index, name in enumerate(schema.names or frame.names[: schema.n_inputs]):
            if index in schema.categories:
                continue
            kind = frame.dated.get(name)
            if _is_blank(source.features[index]):
                self._last = None
            elif (before := self._kinds.setdefault(name, kind)) != kind:
                raise ValueError(
                    f"column {name!r} holds {KINDS[before]} in one part of the data and "
                    f"{KINDS[kind]} in another; give it one type"
                )
