"""Sparse tensors, built from the dense ops in time and memory that follow the stored values."""
