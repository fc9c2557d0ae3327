"""Ragged tensors: values, and where their rows split."""

from headrace._src.library.ragged import dynamic_shape, overloads  # noqa: F401
