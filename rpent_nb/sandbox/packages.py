"""Let code in the sandbox import packages from folders that are not on its `sys.path`."""

import importlib.abc
import importlib.machinery
import importlib.util
import os
from collections.abc import Mapping

MEMORY = "memory"
"""The name under which code imports the memory's folder of functions."""


class PackageFinder(importlib.abc.MetaPathFinder):
    """An entry of `sys.meta_path` for packages whose parent folders the sandbox can't list.

    Args:
        folders: Each package's folder, by the name under which it is imported.
    """

    def __init__(self, folders: Mapping[str, str]) -> None:
        self.folders = dict(folders)

    def find_spec(self, name: str, *_: object) -> importlib.machinery.ModuleSpec | None:
        """Return how to load one of the packages, or None for any other name."""
        if (folder := self.folders.get(name)) is None:
            return None
        if os.path.isfile(source := os.path.join(folder, "__init__.py")):
            return importlib.util.spec_from_file_location(name, source)
        spec = importlib.machinery.ModuleSpec(name, None, is_package=True)
        spec.submodule_search_locations = [folder]
        return spec
