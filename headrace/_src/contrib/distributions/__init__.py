"""`tf.contrib.distributions`, beyond `tf.distributions`."""
