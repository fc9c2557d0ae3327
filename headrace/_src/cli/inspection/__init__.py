"""`headrace inspect`: what a file of TensorFlow's holds."""
