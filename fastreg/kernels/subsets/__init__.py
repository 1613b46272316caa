"""The searches for the best subset of columns."""
