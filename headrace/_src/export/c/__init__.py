"""A model as a native library with a C interface, compiled ahead of time."""
