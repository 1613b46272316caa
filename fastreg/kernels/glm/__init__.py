"""Compiled passes of generalised linear, Huber and quantile regression."""
