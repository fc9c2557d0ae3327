"""The gradient driver."""
