"""Recognises plain NumPy arrays of matching shapes, which need none of the general checks."""

from fastreg.data.arrays import is_plain
from fastreg.data.source import plain_schema, plain_source

__all__ = ["is_plain", "plain_schema", "plain_source"]
