"""A user's own Python code: which files it consists of, and whether they changed after loading.

- `syntax` says what one file's text imports and defines.
- `sources` reads a module's file, and those of the user's modules that it imports.
- `staleness` tells whether a loaded module still matches its file.
- `module_table` lets modules of one name take turns in `sys.modules`.
- `loader` imports modules from those sources, and again after an edit.
- `identity` describes code for a run's hashes, and refuses objects from an edited file.

Only a change to a file's code is an edit. A comment is none, and neither is a value that the
program has set. Where there is no proof of an edit, the code counts as unedited.
"""
