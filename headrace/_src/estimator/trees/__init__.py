"""Gradient boosted trees. They predict in the graph, and grow in NumPy."""
