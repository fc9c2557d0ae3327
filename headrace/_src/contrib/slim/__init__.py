"""`tf.contrib.slim`: what it has besides the layers and the framework."""
