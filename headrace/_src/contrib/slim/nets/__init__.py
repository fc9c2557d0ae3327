"""`tf.contrib.slim.nets`: image classifiers, with the names of their published checkpoints."""
