"""Between TensorFlow's op types and ours, where the two differ. A file for each family."""
