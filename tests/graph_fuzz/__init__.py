"""A differential fuzzer of random graphs. See `python -m tests.graph_fuzz --help`."""
