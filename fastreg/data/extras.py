"""Optional libraries, and the command that installs each."""

from importlib import import_module
from typing import Any

EXTRA_WITH = {"matplotlib": "plot", "pandas": "pandas", "dask": "dask", "distributed": "dask"}


def require(module: str, needed_by: str) -> Any:
    """Import `module`. If an extra would install it, say so to a user of `needed_by`."""
    try:
        return import_module(module)
    except ModuleNotFoundError as error:
        if error.name not in EXTRA_WITH:
            raise
        # By path, since the fastreg on PyPI is another project.
        raise ModuleNotFoundError(
            f"{needed_by} needs {error.name}. In the folder of fastreg's source, run: "
            f'python -m pip install ".[{EXTRA_WITH[error.name]}]"',
            name=error.name,
        ) from None
