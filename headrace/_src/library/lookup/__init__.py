"""The classes of `tf.lookup`."""
