"""Checked rows from anywhere, and one map-reduce over them."""
