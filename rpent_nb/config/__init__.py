"""The options of an episode and a run, and their validation."""
