"""Smoothers: penalised splines, and kernel and local regression."""
