"""Compiled parts of kernel and local regression."""
