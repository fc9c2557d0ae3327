"""TF1's input pipelines: queues, readers, and the threads that fill them."""
