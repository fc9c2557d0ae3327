"""Graphs, tensors, the op record and its registry."""
