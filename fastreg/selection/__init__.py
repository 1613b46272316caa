"""Choosing a penalty by cross-validation."""
