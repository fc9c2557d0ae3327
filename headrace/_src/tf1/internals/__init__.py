"""Names of `tensorflow.python` and `tensorflow.core` that no public namespace has."""
