"""Lookup tables: their contents, and the ops on them."""
