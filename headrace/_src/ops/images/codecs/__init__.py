"""Image file formats: a module for each, from bytes to arrays and back."""
