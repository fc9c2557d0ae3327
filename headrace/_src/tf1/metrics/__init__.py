"""`tf.metrics`: statistics that an update op gathers, batch by batch, in local variables."""
