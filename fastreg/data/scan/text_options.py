"""What the user says about a CSV file."""

import codecs
from dataclasses import dataclass, fields
from typing import Any, Self

from fastreg.data.options import check_choice, check_count, check_flag


@dataclass(frozen=True)
class TextOptions:
    separator: str | None = None
    decimal: str | None = None
    thousands: str | None = None
    encoding: str | None = None
    header: bool = True
    na_values: tuple[str, ...] = ()
    skip_footer: int | None = None

    @classmethod
    def checked(
        cls,
        separator: Any,
        decimal: Any,
        thousands: Any,
        encoding: Any,
        header: Any,
        na_values: Any,
        skip_footer: Any,
    ) -> Self:
        if separator is not None and not (
            isinstance(separator, str) and len(separator.encode()) == 1 and separator not in '"\r\n'
        ):
            raise ValueError(f"separator must be one ASCII character, not {separator!r}")
        if decimal is not None:
            check_choice("decimal", decimal, (".", ","))
        if thousands is not None:
            check_choice("thousands", thousands, (",", ".", " ", "'"))
            if thousands == decimal:
                raise ValueError(f"decimal and thousands cannot both be {decimal!r}")
            decimal = {",": ".", ".": ","}.get(thousands, decimal)
        if encoding is not None:
            try:
                "".encode(encoding)
                codecs.getincrementaldecoder(encoding)
            except (LookupError, TypeError):
                raise ValueError(f"encoding {encoding!r} is not known") from None
        markers = tuple(na_values) if isinstance(na_values, list | tuple | set) else (na_values,)
        if not all(isinstance(marker, str) for marker in markers):
            raise TypeError(f"na_values must be strings, as in the file, not {na_values!r}")
        if skip_footer is not None:
            skip_footer = check_count("skip_footer", skip_footer, 0, 1000)
        header = check_flag("header", header)
        return cls(separator, decimal, thousands, encoding, header, markers, skip_footer)

    def check_unused(self, source: str) -> None:
        for field in fields(self):
            if getattr(self, field.name) != field.default:
                raise ValueError(f"{field.name}= applies to CSV files, not to {source}")
