"""Ragged tensors: values, and where their rows split."""

from headrace._src.library.ragged import overloads  # noqa: F401
