"""The functions of `tf.image` that are built from other ops. They load on use."""
