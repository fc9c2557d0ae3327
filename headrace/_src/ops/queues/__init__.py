"""Queues, and the readers that take file names from them."""
