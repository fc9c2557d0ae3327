"""The first sequence-to-sequence library, which works on lists with a tensor for each step."""
