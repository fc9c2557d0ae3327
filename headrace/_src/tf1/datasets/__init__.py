"""The data readers of TensorFlow 1's tutorials."""
