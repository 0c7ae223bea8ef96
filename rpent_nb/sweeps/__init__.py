"""Many episodes, on worker processes or a Ray cluster, and their tables."""
