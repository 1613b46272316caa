"""Saving and loading, with no pickle and no code in the file."""

from os import PathLike
from typing import Any


class Saveable:
    """Saved as its constructor's arguments, and whatever `_saved_state` adds."""

    __slots__ = ()

    def save(self, path: str | PathLike[str]) -> None:
        """Write a file for `fastreg.load`. If that fails, a file already there is left whole."""
        from fastreg.storage.archive import write

        write(self, path)


def load(path: str | PathLike[str], **given: Any) -> Any:
    """Read a `Moments`, result or estimator that `save` wrote.

    Files hold no code, so functions and objects of other libraries are given again here, by the
    name of their argument: `load(path, basis=my_basis)`.
    """
    from fastreg.storage.archive import read

    return read(path, given)
