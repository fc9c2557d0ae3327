"""TensorFlow Lite: the export target, and `tf.lite`."""
