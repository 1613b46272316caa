"""Runs a script in a new interpreter, and returns what it printed."""

import subprocess
import sys
import textwrap


def run(script):
    command = [sys.executable, "-P", "-c", textwrap.dedent(script)]
    done = subprocess.run(command, capture_output=True, text=True, timeout=120, check=False)
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()
