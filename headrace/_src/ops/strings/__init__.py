"""Ops on strings. A tensor of them is an object array of bytes, so all run on the host."""
