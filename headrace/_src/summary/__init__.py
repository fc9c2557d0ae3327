"""What TensorBoard shows: both summary APIs and the projector. Also the picture of a graph."""
