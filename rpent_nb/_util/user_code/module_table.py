"""Let several modules take turns at one name in `sys.modules`.

Files of one name may lie in different folders, and a run in progress keeps the module that it began
with while others use the edited file.
"""

import collections
import os
import sys
from types import ModuleType

from rpent_nb._util.user_code.sources import SourceFile, real_location


class ModuleTable:
    """`sys.modules`, together with the modules that were taken out of it to make room."""

    def __init__(self) -> None:
        self._set_aside = collections.defaultdict[str, list[ModuleType]](list)
        # By name and location, the first module that a file was loaded as. A notebook holds it.
        self._originals: dict[tuple[str, str], ModuleType] = {}

    def loaded_from(self, name: str, file: SourceFile) -> list[ModuleType]:
        """Return the modules of a name that were loaded from this very file, the present first."""
        modules = (sys.modules.get(name), *self._set_aside.get(name, ()))
        return [module for module in modules if module and is_from(module, file)]

    def put(self, name: str, module: ModuleType | None) -> None:
        """Put a module, or none, in the place of the present one and of its submodules."""
        if sys.modules.get(name) is module:
            return
        keys = [key for key in sys.modules.copy() if f"{key}.".startswith(f"{name}.")]
        # Submodules first: a package without `__init__.py` finds its folders through its parent.
        for key in sorted(keys, reverse=True):
            if old := sys.modules.get(key):
                self._set_aside[key].append(old)
                self._originals.setdefault((key, _location(old)), old)
            del sys.modules[key]
        package_name, _, attribute = name.rpartition(".")
        package = vars(sys.modules[package_name]) if package_name in sys.modules else {}
        if isinstance(package.get(attribute), ModuleType):
            del package[attribute]
        if module:
            self._set_aside[name] = [one for one in self._set_aside[name] if one is not module]
            sys.modules[name] = module
            package.setdefault(attribute, module)

    def drop_copies(self) -> None:
        """Where a file was loaded more than once, go back to its first module."""
        present = {
            (name, _location(module))
            for name, _ in self._originals
            if (module := sys.modules.get(name))
        }
        for key in sorted(present & self._originals.keys()):  # A package before its modules.
            self.put(key[0], self._originals[key])
        self._originals = {key: one for key, one in self._originals.items() if key not in present}
        self._set_aside.clear()
        for (name, _), module in self._originals.items():
            self._set_aside[name].append(module)


def is_from(module: ModuleType, file: SourceFile) -> bool:
    """Return whether a loaded module is the one at a file's place."""
    path = vars(module).get("__file__")
    if file.path or path:
        return path == file.path or _location(module) == file.location
    # A package without `__init__.py` gains a folder whenever `sys.path` does.
    return set(_location(module).split(os.pathsep)).issuperset(file.location.split(os.pathsep))


def _location(module: ModuleType) -> str:
    try:
        return real_location(vars(module).get("__file__"), vars(module).get("__path__", ()))
    except KeyError:  # A plain folder, whose parent package has left `sys.modules`.
        return ""
