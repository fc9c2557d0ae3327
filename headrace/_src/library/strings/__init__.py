"""The string functions that take or give ragged and sparse tensors."""
