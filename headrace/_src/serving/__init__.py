"""The model server, and the library that it is made of."""
