"""The cells and wrappers that only `tf.contrib.rnn` had."""
