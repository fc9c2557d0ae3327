"""The SavedModel folder, and TF1's way to write and load one."""
