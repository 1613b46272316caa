"""The options that say which files to read, and how."""

import re
import sys
from argparse import Action, ArgumentParser, Namespace
from pathlib import Path
from typing import Any

from fastreg.data.scan import Scan, scan
from fastreg.data.scan.files import expand

SEPARATOR_NAMES = {"tab": "\t", "\\t": "\t", "space": " "}


class _AddNames(Action):
    """`a b` and `a,b` are two names; `"Price, net"` is one."""

    def __call__(self, parser: Any, options: Namespace, values: Any, flag: Any = None) -> None:
        names = [name for each in values for name in re.split(",(?! )", each) if name]
        setattr(options, self.dest, [*(getattr(options, self.dest, None) or ()), *names])


COLUMN_LIST: dict[str, Any] = {"nargs": "+", "action": _AddNames, "metavar": "COLUMN"}


def add_files(parser: ArgumentParser) -> None:
    parser.add_argument(
        "files",
        nargs="+",
        metavar="FILE",
        help="CSV (also compressed), Parquet, Arrow or .npy; a glob or folder; - for stdin",
    )
    parser.add_argument("--quiet", action="store_true", help="show no progress bar")
    text = parser.add_argument_group("CSV files")
    text.add_argument("--separator", metavar="CHAR", help="a character, or tab (default: detected)")
    text.add_argument("--decimal", metavar="CHAR", help=". or , (default: detected)")
    text.add_argument("--thousands", metavar="CHAR", help="the mark between groups of digits")
    text.add_argument("--encoding", help="such as cp1252 or utf-16 (default: utf-8)")
    text.add_argument("--no-header", action="store_true", help="call the columns x0, x1, ...")
    text.add_argument("--skip-footer", type=int, metavar="N", help="leave out the last N lines")
    text.add_argument(
        "--na-values",
        nargs="+",
        action="extend",
        default=[],
        metavar="TEXT",
        help="more words for a missing value",
    )


def check_output(flag: str, given: str | None, inputs: list[str]) -> None:
    """Before a pass that may be long."""
    if given is None:
        return
    path = Path(given).expanduser().resolve()
    if path.is_dir() or not path.parent.is_dir():
        raise ValueError(f"{flag}: {given!r} is not a file name in an existing folder")
    files = [Path("/dev/stdin")] if "-" in inputs else []
    files += (file for name in inputs if name != "-" for file in expand(name))
    if path.exists() and any(file.exists() and path.samefile(file) for file in files):
        raise ValueError(f"{flag} would overwrite the input {given!r}")


def open_scan(options: Namespace, **roles: Any) -> Scan:
    return scan(
        sys.stdin.buffer if options.files == ["-"] else options.files,
        progress=not options.quiet,
        separator=SEPARATOR_NAMES.get(options.separator, options.separator),
        decimal=options.decimal,
        thousands=options.thousands,
        encoding=options.encoding,
        header=not options.no_header,
        na_values=options.na_values,
        skip_footer=options.skip_footer,
        **roles,
    )
