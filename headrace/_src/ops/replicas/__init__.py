"""What replicas train together with: accumulators of gradients, and a barrier between steps."""
