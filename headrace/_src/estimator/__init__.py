"""Estimators and feature columns."""
