"""Rows that are read a batch at a time: files, streams, lazy frames and Dask collections."""

from fastreg.data.scan.opening import as_scan, is_streamed, scan, training_rows
from fastreg.data.scan.rows import Scan

__all__ = ["Scan", "as_scan", "is_streamed", "scan", "training_rows"]
