"""Sessions and variables."""
