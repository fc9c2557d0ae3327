"""Quantizing a frozen model to 8 bits, in one way for every target."""
