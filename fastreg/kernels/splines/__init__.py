"""Compiled parts of penalised splines."""
