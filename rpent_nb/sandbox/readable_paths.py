"""The part of the file system that confined code may read: Python, NumPy and their libraries."""

import importlib.util
import os
import sys
import sysconfig
from collections.abc import Iterable
from pathlib import Path

import numpy as np

PACKAGE = Path(os.path.realpath(__file__)).parents[1]
NUMPY = Path(os.path.realpath(np.__file__)).parent
PYTHON = os.path.realpath(getattr(sys, "_base_executable", sys.executable))
"""The base interpreter. A virtual environment is avoided: its packages hold the task files."""
CANARY = PACKAGE / "config" / "options.py"
"""A file that the worker tries to open. If it can, the confinement has failed."""

_LIBRARIES = ("/lib", "/lib64", "/usr/lib", "/usr/lib64", "/etc/ld.so.cache")
# The only modules of this package that the worker can import.
_MODULES = (
    "__init__",
    "_moved",
    "errors",
    *(f"_util/{name}" for name in ("__init__", "display", "live", "pixels", "sanitize", "windows")),
    *(f"tools/{name}" for name in ("__init__", "reserved_names", "result", "result_attributes")),
    *(f"tools/{name}" for name in ("robo", "robo_state")),
    *(f"sandbox/{name}" for name in ("__init__", "evaluate", "lockdown", "packages")),
    *(f"sandbox/{name}" for name in ("pyrua_names", "wire", "worker")),
)
_PYRUA_LIBRARIES = {"PIL": "pillow.libs", "scipy": "scipy.libs"}
_PACKAGE_FOLDERS = ("python*/site-packages", "python*/dist-packages")


def _standard_library() -> str:
    base = {"installed_base": sys.base_prefix, "platbase": sys.base_exec_prefix}
    return os.path.realpath(sysconfig.get_path("stdlib", vars=base))


def shown() -> list[str]:
    """Return the files and folders that code may read. `hidden` gives the exceptions in them."""
    paths: list[str | Path] = [
        *_LIBRARIES,
        os.path.realpath(Path(sys.base_prefix, "lib")),
        _standard_library(),
        PYTHON,
        NUMPY,
        NUMPY.with_name("numpy.libs"),
        *(PACKAGE / f"{name}.py" for name in _MODULES),
        PACKAGE / "tools" / "pyrua",
    ]
    return [str(path) for path in dict.fromkeys(map(Path, paths)) if path.exists()]


def pyrua_libraries() -> dict[str, Path]:
    """Return the folders of Pillow and SciPy, and of the binaries in their wheels, by name.

    Code that was written for PyRUA-Lean may import them.
    """
    folders = {}
    for name, binaries in _PYRUA_LIBRARIES.items():
        if (spec := importlib.util.find_spec(name)) and spec.origin:
            folders[name] = Path(os.path.realpath(spec.origin)).parent
            folders[binaries] = folders[name].with_name(binaries)
    return {name: folder for name, folder in folders.items() if folder.is_dir()}


def memory_functions(memory_dir: Path | None) -> Path | None:
    """Return a memory's `functions` folder, or None if it has none.

    A link does not count: a memory may come from anybody, and must not expose another folder.
    """
    if memory_dir is None:
        return None
    folder = memory_dir.resolve() / "functions"
    return folder if os.path.isdir(folder) and not folder.is_symlink() else None


def hidden(readable: Iterable[str], workspace: Path) -> list[str]:
    """Return the folders to hide inside `readable` ones: packages, and the user's files."""
    folders = {Path(os.path.realpath(path)) for path in readable if os.path.isdir(path)}
    user_folders = [
        workspace.parent,
        Path.cwd(),
        Path(os.path.expanduser("~")),
        PACKAGE,
        NUMPY.parent,
    ]
    libraries = (*folders, *(folder / part for folder in folders for part in ("lib", "local/lib")))
    packages = (p for folder in libraries for name in _PACKAGE_FOLDERS for p in folder.glob(name))
    private = {
        Path(os.path.realpath(path)) for path in (*user_folders, *packages, *map(Path, sys.path))
    }
    library = Path(_standard_library())
    inside = {
        path
        for path in private - folders
        if path.is_dir() and not folders.isdisjoint(path.parents)
        if not library.is_relative_to(path) and path != library / "lib-dynload"
    }
    return sorted(str(path) for path in inside if inside.isdisjoint(path.parents))
