"""Ops that imitate quantization in floating point. They load on use."""
