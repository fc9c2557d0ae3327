"""`headrace profile`."""
