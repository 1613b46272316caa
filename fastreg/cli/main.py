"""Parses the command line, and turns each failure into one line."""

import argparse
import gc
import io
import os
import re
import signal
import sys
import warnings
from collections.abc import Sequence
from typing import Any, NoReturn

from fastreg import __version__

PIPE_CLOSED = 141
OBJECTS_BETWEEN_COLLECTIONS = 100_000
KEYWORD = re.compile(
    r"\b(target|columns|exclude|categorical|weights|missing|separator|decimal|thousands|encoding"
    r"""|na_values|skip_footer|n_best|force|cov_type|cv|unknown)=("[^"]*"|'[^']*'|\w*)"""
)
PHRASES = {
    "header=False": "--no-header",
    "drop it": "leave it out with --exclude",
    "sample_weight": "--weights",
    "scan a file, a list of batches, or a function that yields them": "save it to a file first",
}


def as_options(message: str) -> str:
    """The library's advice names arguments; here they are options."""
    for phrase, replacement in PHRASES.items():
        message = message.replace(phrase, replacement)
    return KEYWORD.sub(lambda found: f"--{found[1].replace('_', '-')} {found[2]}".strip(), message)


def complain(kind: str, message: str) -> None:
    from fastreg.linear.summary import printable

    print(f"fastreg: {kind}: {printable(message)}", file=sys.stderr)


class Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        complain("error", f"{message}; see `{self.prog} --help`")
        self.exit(2)


def make_parser() -> Parser:
    from fastreg.cli import demo, fit, predict

    parser = Parser(prog="fastreg", description="Fast, accurate regression.")
    parser.add_argument("--version", action="version", version=f"fastreg {__version__}")
    commands = parser.add_subparsers(dest="command", required=True)
    for name, module, purpose in (
        ("fit", fit, "fit a model to files of any size"),
        ("predict", predict, "write a saved model's prediction for each row, as CSV"),
        ("demo", demo, "fit the diabetes data, then time a large fit"),
    ):
        command = commands.add_parser(
            name, help=purpose, description=f"{purpose[0].upper()}{purpose[1:]}."
        )
        module.add_arguments(command)
        command.set_defaults(run=module.run)
    return parser


def run(arguments: Sequence[str]) -> int:
    """The exit status of a command."""
    options = make_parser().parse_args(arguments)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    said: set[str] = set()

    def warn_once(message: Any, *_: Any) -> None:
        # Each batch repeats a warning, with its own counts and examples.
        if (gist := re.split(r" has \d", str(message))[0]) not in said:
            said.add(gist)
            complain("warning", as_options(str(message)))

    try:
        with warnings.catch_warnings():
            warnings.simplefilter("always", UserWarning)
            warnings.showwarning = warn_once  # type: ignore[assignment]
            options.run(options)
        sys.stdout.flush()
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return PIPE_CLOSED
    except (ValueError, TypeError, OSError, ImportError, ArithmeticError, MemoryError) as error:
        complain("error", as_options(str(error)) or type(error).__name__)
        return 1
    return 0


def main(arguments: Sequence[str] | None = None) -> int:
    """Without arguments this is the console script, which has its process to itself."""
    if arguments is not None:
        return run(arguments)
    # Imports make many objects and no garbage, and are most of a short run.
    gc.set_threshold(OBJECTS_BETWEEN_COLLECTIONS)
    try:
        return run(sys.argv[1:])
    except KeyboardInterrupt:
        # Shells expect this ending, and it waits for no thread.
        signal.signal(signal.SIGINT, signal.SIG_DFL)
        signal.raise_signal(signal.SIGINT)
        raise
    finally:
        gc.freeze()
