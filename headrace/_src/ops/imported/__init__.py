"""Ops that only the graphs in files need."""
