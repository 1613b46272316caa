"""Compiled parts of cross-validation."""
