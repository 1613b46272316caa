"""Runs a script in a new interpreter, and returns what it printed."""

import subprocess
import sys
import textwrap
from pathlib import Path

FIND_TEST_HELPERS = f"import sys; sys.path.append({str(Path(__file__).parent)!r})\n"


def run(script, status=0):
    command = [sys.executable, "-P", "-c", FIND_TEST_HELPERS + textwrap.dedent(script)]
    done = subprocess.run(command, capture_output=True, text=True, timeout=300, check=False)
    assert done.returncode == status, done.stderr
    assert "Exception ignored" not in done.stderr, done.stderr
    return done.stdout.strip()
