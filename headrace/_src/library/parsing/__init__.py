"""Parsing examples by a description of their features."""
