"""Feature columns: how named inputs become a model's numbers."""
