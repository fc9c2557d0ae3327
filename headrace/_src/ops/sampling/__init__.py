"""Random ops that few programs use."""
