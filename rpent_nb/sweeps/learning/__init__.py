"""A sweep's use of a memory: exploring into it, and evaluating with it frozen."""
