"""Find the files of the installed `robosuite` and `libero`, and notice when they change.

Importing this module imports neither package.
"""

import functools
import importlib.metadata
import importlib.util
import os
import sys
from collections.abc import Iterator
from pathlib import Path

from rpent_nb.env.scene_inputs import file_stamps
from rpent_nb.errors import SetupError

# No scene is made from these, except for a task's own two files, which are hashed with the task.
_UNUSED_FOLDERS = frozenset({"__pycache__", "bddl_files", "init_files", "datasets"})

_sources_at_import: dict[str, list[str]] = {}


@functools.cache
def package_folder(name: str, distribution: str) -> Path:
    """Return the folder of an installed package, without importing it.

    Args:
        name: The name that it is imported by.
        distribution: The name that it is installed by.

    Raises:
        SetupError: If it is missing, or another copy comes first on Python's path.
    """
    spec = importlib.util.find_spec(name)
    if spec is None or not spec.submodule_search_locations:
        raise SetupError(f"The package {name} is missing or hidden. Install {distribution} again.")
    found = Path(next(iter(spec.submodule_search_locations)))
    installed = Path(str(importlib.metadata.distribution(distribution).locate_file(name)))
    if installed.is_dir() and not installed.samefile(found):  # An editable install has no folder.
        raise SetupError(
            f"Another copy of {name}, in {found}, hides the installed {distribution}. Take "
            f"{found.parent} out of PYTHONPATH, or work in another folder."
        )
    return found


def files_under(root: str | Path) -> Iterator[str]:
    """Yield the paths of a package's code, settings and assets."""
    for folder, subfolders, names in os.walk(root):
        subfolders[:] = set(subfolders) - _UNUSED_FOLDERS
        yield from (os.path.join(folder, name) for name in names)


def require_unedited(name: str, distribution: str) -> None:
    """Check that a package's Python files are as they were when it was first seen imported.

    Raises:
        SetupError: If not. The old code would build a scene that is cached as the new code's.
    """
    if name not in sys.modules:
        return
    paths = files_under(package_folder(name, distribution))
    stamps = file_stamps(sorted(path for path in paths if path.endswith(".py")))
    if _sources_at_import.setdefault(name, stamps) != stamps:
        raise SetupError(f"The code of {name} has changed since it was imported. Restart Python.")
