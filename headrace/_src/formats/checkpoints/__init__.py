"""Checkpoint files: named arrays to bytes, and back."""
