"""A confined Python process that runs a model's code, and the host's side of talking to it.

`worker`, `evaluate`, `lockdown`, `packages`, `pyrua_names` and `wire` run inside the process. They
may import only the standard library, NumPy, and the modules listed in `readable_paths`. The other
modules run in the host, and trust nothing that comes back.
"""
