"""A confined Python process, and the way to talk to it.

`worker`, `evaluate`, `lockdown` and `wire` run inside it, with the standard library and NumPy
only. The rest runs outside, and trusts nothing that comes back.
"""
