"""Run many episodes on worker processes or a Ray cluster, and tabulate their results."""
