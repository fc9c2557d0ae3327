"""A cursor for each type of dataset op."""
