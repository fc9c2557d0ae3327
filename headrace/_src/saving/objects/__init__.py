"""TF2's SavedModel: a graph of objects, with their variables and traced functions."""
