"""From settings and images to trained weights: the configuration, the batches, the one loop and what it records."""
