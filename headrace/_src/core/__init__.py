"""Dtypes, shapes, device names and errors."""
