"""Read a user's module together with the user's other modules that it imports. Nothing is run."""

import functools
import importlib.util
import os
import pkgutil
import sys
import sysconfig
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from importlib.machinery import ModuleSpec
from pathlib import Path
from typing import Self

from rpent_nb._util.user_code import syntax

CLOCK_MARGIN_S = 2
"""How far a file's times, or the start of a process, may be rounded."""

_INSTALLED_FOLDERS = frozenset({"site-packages", "dist-packages"})
_STANDARD_LIBRARY = sysconfig.get_path("stdlib") + os.sep
_NEVER_THE_USERS = frozenset({"__main__", "rpent_nb"})

_contents: dict[str, tuple[tuple[int, ...], bytes]] = {}  # By path, each with its stat data.


@dataclass(frozen=True)
class SourceFile:
    """One module of the user's, as it was when it was read.

    Attributes:
        path: Its file. None for a package that has no `__init__.py`.
        location: The real path of its file, or else of its folders.
        content: The file's bytes.
        folders: For a package, where its submodules are. Otherwise None.
        package: Where its relative imports start.
        imports: The names of the user's modules that it imports, inside functions too.
        copies_from: Those from which it takes names while it is imported.
        evaluates: Those whose functions, classes or values it uses while it is imported.
    """

    path: str | None
    location: str
    content: bytes
    folders: tuple[str, ...] | None
    package: str
    imports: frozenset[str]
    copies_from: frozenset[str]
    evaluates: frozenset[str]

    @property
    def outline(self) -> syntax.Outline:
        """What the file imports and defines."""
        return syntax.outline(self.content, self.package)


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
    def read(cls, root: ModuleSpec, find: Callable[[str], ModuleSpec | None]) -> Self:
        """Read a module's files.

        Args:
            root: The module.
            find: Returns the user's top-level module that an imported name means, if any.

        Raises:
            OSError: If a file can't be read.
        """

        @functools.cache
        def spec_of(name: str) -> ModuleSpec | None:
            if name == root.name:
                return root
            if parent := name.rpartition(".")[0]:
                return find_submodule(name, spec_of(parent))
            return find(name) if name else None

        def modules_of(dotted_names: Iterable[str]) -> frozenset[str]:
            found = set()
            for dotted in dotted_names:
                name = dotted
                while name and not spec_of(name):
                    name = name.rpartition(".")[0]
                found.add(name)
            return frozenset(found - {""})

        files: dict[str, SourceFile] = {}
        unread = [root.name]
        while unread:
            if (name := unread.pop()) in files or not (spec := spec_of(name)):
                continue
            content = read_file(spec.origin) if spec.origin else b""
            outline = syntax.outline(content, spec.parent or "")
            locations = spec.submodule_search_locations
            files[name] = SourceFile(
                path=spec.origin,
                location=real_location(spec.origin, locations or ()),
                content=content,
                folders=None if locations is None else tuple(locations),
                package=spec.parent or "",
                imports=modules_of(outline.imported),
                copies_from=modules_of(one for one in outline.copied.values() if not spec_of(one)),
                evaluates=modules_of(outline.evaluated),
            )
            unread += [name.rpartition(".")[0], *files[name].imports]
        folders = {one for file in files.values() for one in file.folders or ()}
        return cls(root.name, files, _modification_times({import_folder(root), *folders}))

    @functools.cached_property
    def inputs(self) -> dict[str, frozenset[str]]:
        """For each module, the others that decide what it holds once it has been imported."""
        inputs = {}
        for name, file in self.files.items():
            reached = new = file.evaluates
            while new:
                imported = (self.files[one].imports for one in new if one in self.files)
                new = frozenset().union(*imported) - reached
                reached |= new
            inputs[name] = (reached | file.copies_from).intersection(self.files) - {name}
        return inputs

    def is_on_disk(self) -> bool:
        """Return whether every file still has the content that was read, and none is new."""
        if _modification_times(self.folder_times) != self.folder_times:
            return False
        files = self.files.values()
        try:
            return all(read_file(file.path) == file.content for file in files if file.path)
        except OSError:
            return False


def read_file(path: str) -> bytes:
    """Return a file's content. It is read again only if its stat data have changed."""
    status = os.stat(path)
    # A copy may keep the size and the modification time, but it can't keep the change time.
    stamp = (status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns)
    if (known := _contents.get(path)) and known[0] == stamp:
        return known[1]
    content = Path(path).read_bytes()
    if time.time() - status.st_ctime > CLOCK_MARGIN_S:  # Until then, a write may keep the stamp.
        _contents[path] = stamp, content
    return content


def real_location(path: str | None, folders: Iterable[str]) -> str:
    """Return the real path of a module's file or, if it has none, of its folders."""
    return os.pathsep.join(map(os.path.realpath, [path] if path else folders))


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
    parents = Path(os.path.abspath(path)).parents
    return os.path.realpath(parents[min(spec.name.count("."), len(parents) - 1)])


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


def _modification_times(folders: Iterable[str]) -> dict[str, int]:
    return {folder: os.stat(folder).st_mtime_ns for folder in folders if os.path.isdir(folder)}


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
