"""Parses the command line."""

import argparse
from collections.abc import Sequence

from fastreg.cli.demo import run_demo


def main(arguments: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="fastreg", description="Fast, accurate regression.")
    commands = parser.add_subparsers(dest="command", required=True)
    demo = commands.add_parser("demo", help="fit the diabetes data, then time a large fit")
    demo.add_argument("--rows", type=int, default=1_000_000, help="rows in the timed fit")
    options = parser.parse_args(arguments)
    if options.rows < 100:
        parser.error("--rows must be at least 100")
    run_demo(options.rows)
    return 0
