"""Read a user's module together with the user's other modules that it imports. Nothing is run."""

import ast
import contextlib
import functools
import importlib.util
import os
import pkgutil
import sys
import sysconfig
import warnings
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from importlib.machinery import ModuleSpec
from pathlib import Path
from typing import Self

from rpent_nb._util.disk_cache import content_hash

_INSTALLED_FOLDERS = frozenset({"site-packages", "dist-packages"})
_STANDARD_LIBRARY = sysconfig.get_path("stdlib") + os.sep
_NEVER_THE_USERS = frozenset({"__main__", "rpent_nb", *sys.stdlib_module_names})


@dataclass(frozen=True)
class SourceFile:
    """One module of the user's, as it was when it was read.

    Attributes:
        path: Its file. None for a package that has no `__init__.py`.
        content: The file's bytes.
        folders: For a package, where its submodules are. Otherwise None.
        imports: The names of the user's modules that it imports, inside functions too.
    """

    path: str | None
    content: bytes
    folders: tuple[str, ...] | None
    imports: frozenset[str]

    @property
    def location(self) -> str:
        """The module's file, or else its folder."""
        return self.path or os.pathsep.join(self.folders or ())


@dataclass(frozen=True, eq=False)
class SourceSnapshot:
    """A module and all the user's modules that it imports, directly or not.

    Attributes:
        root: The module's name.
        files: Each module's source, by name.
        folder_times: When each of their folders was last changed. A new file may be one of them.
    """

    root: str
    files: dict[str, SourceFile]
    folder_times: dict[str, int]

    @classmethod
    def read(cls, root: ModuleSpec, *, prefer_loaded: bool = False) -> Self:
        """Read a module's files.

        Args:
            root: The module.
            prefer_loaded: If a module of an imported name is loaded already, take that one, even if
                another of that name lies beside `root`.

        Raises:
            OSError: If a file can't be read.
        """
        folder = import_folder(root)

        @functools.cache
        def spec_of(name: str) -> ModuleSpec | None:
            if name == root.name:
                return root
            if parent := name.rpartition(".")[0]:
                return find_submodule(name, spec_of(parent))
            return find_top_level(name, None if prefer_loaded and name in sys.modules else folder)

        files: dict[str, SourceFile] = {}
        unread = [root]
        while unread:
            spec = unread.pop()
            if spec.name in files:
                continue
            content = Path(spec.origin).read_bytes() if spec.origin else b""
            package = spec.parent or ""
            names = _with_parents([package, *_imported_names(content, package)])
            imported = list(filter(None, map(spec_of, names)))
            locations = spec.submodule_search_locations
            files[spec.name] = SourceFile(
                spec.origin,
                content,
                None if locations is None else tuple(locations),
                frozenset(other.name for other in imported),
            )
            unread += imported
        folders = {folder, *(one for file in files.values() for one in file.folders or ())}
        return cls(root.name, files, _modification_times(folders))

    @functools.cached_property
    def versions(self) -> dict[str, str]:
        """For each module, a hash that changes with its file, and with any that it imports."""
        own = {name: content_hash(ascii(f.location), f.content) for name, f in self.files.items()}
        versions = {}
        for name in self.files:
            reached = new = {name}
            while new := set().union(*(self.files[other].imports for other in new)) - reached:
                reached = reached | new
            versions[name] = content_hash(*sorted(own[other] for other in reached))
        return versions

    def is_on_disk(self) -> bool:
        """Return whether every file still has the content that was read, and none is new."""
        if _modification_times(self.folder_times) != self.folder_times:
            return False
        files = self.files.values()
        try:
            return all(Path(file.path).read_bytes() == file.content for file in files if file.path)
        except OSError:
            return False


def is_users(name: str, path: str | None) -> bool:
    """Return whether a module is the user's own, and not Python's, rpent-nb's or an installed one.

    A package that is installed with `pip install -e` is the user's.

    Args:
        name: The module's name.
        path: Its file or folder.
    """
    if not path or name.partition(".")[0] in _NEVER_THE_USERS:
        return False
    return _INSTALLED_FOLDERS.isdisjoint(path.split(os.sep)) and not path.startswith(
        _STANDARD_LIBRARY
    )


def is_installed(name: str) -> bool:
    """Return whether a top-level name is that of a module that is not the user's."""
    spec = _ordinary_spec(name)
    return name in _NEVER_THE_USERS or bool(spec and not is_users(name, _location(spec)))


def import_folder(spec: ModuleSpec) -> str:
    """Return the folder that holds a module, or the outermost package that the module is in."""
    path = Path(_location(spec) or "")
    if path.name == "__init__.py":
        path = path.parent
    parents = path.absolute().parents
    return str(parents[min(spec.name.count("."), len(parents) - 1)])


def find_top_level(name: str, folder: str | None) -> ModuleSpec | None:
    """Return the user's top-level module of a name, if any. One in `folder` comes first."""
    if is_installed(name):
        return None
    beside = _find_in(name, [folder] if folder else [])
    if beside and beside.origin:
        return beside
    ordinary = readable(_ordinary_spec(name))
    return ordinary if ordinary and ordinary.origin else beside or ordinary


def find_submodule(name: str, package: ModuleSpec | None) -> ModuleSpec | None:
    """Return a module of one of the user's packages, by its full name, if there is one."""
    return _find_in(name, package.submodule_search_locations or ()) if package else None


@functools.lru_cache(4)
def parse(content: bytes) -> ast.Module:
    """Parse source code. Invalid code counts as empty: importing it reports the error."""
    with contextlib.suppress(SyntaxError, ValueError), warnings.catch_warnings(action="ignore"):
        return ast.parse(content)
    return ast.Module([], [])


def imported_module(statement: ast.ImportFrom, package: str) -> str:
    """Return the full name of the module in `from ... import`, or "" if it is out of reach."""
    try:
        return importlib.util.resolve_name(
            "." * statement.level + (statement.module or ""), package
        )
    except ImportError:
        return ""


@functools.lru_cache(1024)
def _imported_names(content: bytes, package: str) -> frozenset[str]:
    """Return every name that an import statement may mean as a module."""
    names: set[str] = set()
    for node in ast.walk(parse(content)):
        if isinstance(node, ast.Import):
            names.update(alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and (module := imported_module(node, package)):
            names.update(f"{module}.{alias.name}" for alias in node.names)
    return frozenset(names)


def _modification_times(folders: Iterable[str]) -> dict[str, int]:
    return {folder: os.stat(folder).st_mtime_ns for folder in folders if os.path.isdir(folder)}


def _with_parents(names: Iterable[str]) -> Iterator[str]:
    for name in names:
        remaining = name
        while remaining:
            yield remaining
            remaining = remaining.rpartition(".")[0]


def _ordinary_spec(name: str) -> ModuleSpec | None:
    try:
        return importlib.util.find_spec(name)
    except (ImportError, ValueError):  # A module that was made in memory has no spec.
        return ModuleSpec(name, None) if name in sys.modules else None


def _find_in(name: str, folders: Iterable[str]) -> ModuleSpec | None:
    finders = filter(None, map(pkgutil.get_importer, folders))
    return next(filter(None, (readable(finder.find_spec(name)) for finder in finders)), None)


def readable(spec: ModuleSpec | None) -> ModuleSpec | None:
    """Return `spec` if it is of a Python source file that exists, or of a plain folder."""
    if spec and spec.origin:
        return spec if spec.origin.endswith(".py") and os.path.isfile(spec.origin) else None
    return spec


def _location(spec: ModuleSpec) -> str | None:
    if spec.has_location:
        return spec.origin
    return next(iter(spec.submodule_search_locations or ()), None)
