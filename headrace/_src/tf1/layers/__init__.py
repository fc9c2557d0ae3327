"""`tf.layers`: TensorFlow 1's layers, whose variables live in variable scopes."""
