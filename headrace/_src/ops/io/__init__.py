"""Ops that read and write files, and that parse what is in them."""
