"""What the user says about a CSV file."""

import codecs
from dataclasses import dataclass, fields
from typing import Any

from fastreg.data.options import check_choice, check_count, check_flag


@dataclass
class TextOptions:
    separator: str | None = None
    decimal: str | None = None
    thousands: str | None = None
    encoding: str | None = None
    header: bool = True
    na_values: Any = ()
    skip_footer: int | None = None

    def __post_init__(self) -> None:
        separator, markers = self.separator, self.na_values
        if separator is not None and not (
            isinstance(separator, str) and len(separator.encode()) == 1 and separator not in '"\r\n'
        ):
            raise ValueError(f"separator must be one ASCII character, not {separator!r}")
        if self.decimal is not None:
            check_choice("decimal", self.decimal, (".", ","))
        if self.thousands is not None:
            check_choice("thousands", self.thousands, (",", ".", " ", "'"))
            if self.thousands == self.decimal:
                raise ValueError(f"decimal and thousands cannot both be {self.decimal!r}")
            self.decimal = {",": ".", ".": ","}.get(self.thousands, self.decimal)
        if self.encoding is not None:
            try:
                "".encode(self.encoding)
                codecs.getincrementaldecoder(self.encoding)
            except (LookupError, TypeError):
                raise ValueError(f"encoding {self.encoding!r} is not known") from None
        self.na_values = tuple(markers) if isinstance(markers, list | tuple | set) else (markers,)
        if not all(isinstance(marker, str) for marker in self.na_values):
            raise TypeError(f"na_values must be strings, as in the file, not {markers!r}")
        if self.skip_footer is not None:
            check_count("skip_footer", self.skip_footer, 0, 1000)
        check_flag("header", self.header)

    def check_unused(self, source: str) -> None:
        for field in fields(self):
            if getattr(self, field.name) != field.default:
                raise ValueError(f"{field.name}= applies to CSV files, not to {source}")
