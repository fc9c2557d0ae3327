"""`tf.contrib.training`: hyperparameters, buckets, and loops that train and evaluate."""
