"""Listeners to the library's activity, and the traces that are made of it."""
