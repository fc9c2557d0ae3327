"""The headrace command, and the tensorflow alias."""
