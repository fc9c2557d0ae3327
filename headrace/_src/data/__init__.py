"""tf.data: datasets, their iterators, and the stages that move chunks of elements."""
