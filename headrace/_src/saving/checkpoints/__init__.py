"""Checkpoints of variables: by their names, and by their places among objects."""
