"""The ops that write and read checkpoints."""
