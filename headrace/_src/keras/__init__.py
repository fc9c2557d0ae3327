"""What lets the real Keras run on headrace."""
