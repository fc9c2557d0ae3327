"""The ops that make summaries, and those that write them."""
