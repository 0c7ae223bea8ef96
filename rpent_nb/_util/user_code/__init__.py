"""A user's own Python code: which files it consists of, and whether they changed after loading.

- `sources` reads a module's file, and those of the user's modules that it imports.
- `staleness` tells whether a loaded module still matches its file.
- `loader` imports modules from those sources, and again after an edit.
- `identity` describes code for a run's hashes, and refuses objects from an edited file.
"""
