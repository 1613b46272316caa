"""Prints requirements from pyproject.toml: those of the `build`, or the `oldest` allowed."""

import sys
import tomllib
from itertools import chain
from pathlib import Path

settings = tomllib.loads((Path(__file__).parents[1] / "pyproject.toml").read_text("utf-8"))
project = settings["project"]
declared = chain(project["dependencies"], *project["optional-dependencies"].values())
LISTS = {
    "build": settings["build-system"]["requires"],
    "oldest": [
        # pip takes no extras in a constraint.
        f"{name.partition('[')[0]}=={version}"
        for name, _, version in (line.partition(">=") for line in declared)
        if version
    ],
}
print(*LISTS[sys.argv[1]], sep="\n")
