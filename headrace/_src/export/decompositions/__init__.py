"""Ops as graphs of simpler ops. Every module here is loaded when a model is lowered."""
