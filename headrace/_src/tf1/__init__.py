"""TensorFlow 1's libraries: layers, metrics, recurrent cells, flags and the like."""
