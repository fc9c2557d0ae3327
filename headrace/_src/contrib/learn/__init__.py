"""`tf.contrib.learn`: text preprocessing, and the Estimators that came before `tf.estimator`."""
