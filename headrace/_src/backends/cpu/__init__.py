"""The CPU back end: vectorised loop nests, register tiles and a thread pool."""
