"""One graph over many devices, processes and machines."""
