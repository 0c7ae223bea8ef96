"""A robot in another process and Python environment."""
