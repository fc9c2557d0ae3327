"""Graphs, checkpoints and SavedModels, in TensorFlow's files."""
