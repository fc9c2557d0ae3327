"""Fourier transforms, and the processing of signals and sound."""
