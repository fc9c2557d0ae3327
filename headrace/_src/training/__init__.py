"""Running a training loop: making sessions, recovering them, hooks, and synchronous replicas."""
