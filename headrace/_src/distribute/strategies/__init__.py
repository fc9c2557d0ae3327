"""`tf.distribute`: one program, run as several replicas."""
