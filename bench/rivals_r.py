"""Runs a rival in R, which times itself so that its start and the file count for nothing."""

import shutil
import subprocess
import tempfile
from pathlib import Path

import numpy as np
import pytest
from racing import SelfTimed


def require_r(package):
    probe = ["Rscript", "-e", f"library({package})"]
    if not shutil.which("Rscript") or subprocess.run(probe, capture_output=True).returncode:
        pytest.skip(f"R and its package {package} are not installed")


def run_r(script, rows, *arguments):
    """The script gets a file of the rows as doubles, and prints its seconds, then its answer."""
    with tempfile.TemporaryDirectory() as folder:
        np.asarray(rows, float).tofile(Path(folder, "rows"))
        command = ["Rscript", Path(__file__).with_name(script), Path(folder, "rows"), *arguments]
        printed = subprocess.run(list(map(str, command)), capture_output=True, check=True).stdout
    seconds, *answer = map(float, printed.split())
    return SelfTimed(seconds, np.array(answer))
