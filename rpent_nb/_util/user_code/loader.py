"""Import a user's modules from a snapshot of their sources, and again after an edit.

An edited module is loaded as a new module object, so a run that holds the old one is unaffected.
"""

import importlib
import importlib.abc
import importlib.util
import linecache
import os
import sys
import threading
import traceback
from collections.abc import Iterable, Mapping, Sequence
from importlib.machinery import ModuleSpec, SourceFileLoader
from pathlib import Path
from types import CodeType, ModuleType

from rpent_nb._util import files
from rpent_nb._util.user_code import sources, staleness
from rpent_nb._util.user_code.sources import SourceFile, SourceSnapshot
from rpent_nb.errors import UsageError, short_repr


class SnapshotLoader(SourceFileLoader):
    """Runs a module's source from a snapshot. It uses no `.pyc` file, which can miss an edit."""

    def __init__(self, name: str, file: SourceFile, version: str) -> None:
        super().__init__(name, file.location)
        self._content, self._version = file.content, version

    def get_code(self, fullname: str | None) -> CodeType:
        return compile(self._content, self.path, "exec", dont_inherit=True)

    def exec_module(self, module: ModuleType) -> None:
        linecache.cache.pop(self.path, None)  # It too goes by the file's size and time.
        super().exec_module(module)
        staleness.note_source(vars(module), self._content, self._version)


class UserModules(importlib.abc.MetaPathFinder):
    """Loads the user's modules in this process, and is the import hook that serves their sources.

    Attributes:
        frozen: In a sweep's worker, the snapshots that stand in for the disk, by reference.
    """

    def __init__(self) -> None:
        self.frozen: Mapping[str, SourceSnapshot] | None = None
        self._lock = threading.RLock()
        self._snapshots: dict[tuple[str, str], SourceSnapshot] = {}  # By reference and folder.
        self._active: dict[str, SourceSnapshot] = {}  # By the name of each module in one.
        self._set_aside: dict[tuple[str, str], ModuleType] = {}  # By name and location.
        self._added_folders: set[str] = set()
        self._loading: SourceSnapshot | None = None

    def load(self, reference: str) -> tuple[ModuleType, SourceSnapshot | None]:
        """Import a module as its files are now. It runs again only if one of them has changed.

        Args:
            reference: `module` or `folder/file.py`.

        Returns:
            The module, and the sources that it was loaded from. An installed module has none.

        Raises:
            UsageError: If the file is missing, or an installed module has its name.
        """
        with self._lock:
            if self.frozen and reference in self.frozen:
                return self._import(self.frozen[reference]), self.frozen[reference]
            key = reference, os.getcwd()
            if (known := self._snapshots.get(key)) and known.is_on_disk():
                return self._import(known), known
            if reference not in sys.modules or known:
                importlib.invalidate_caches()
            if (spec := self._find(reference)) is None:
                return importlib.import_module(reference), None
            snapshot = SourceSnapshot.read(spec)
            module = self._import(snapshot)
            # A module that extends `sys.path` has more of its imports found once it has run.
            if (complete := SourceSnapshot.read(spec)).files.keys() > snapshot.files.keys():
                for name in snapshot.files.keys() & sys.modules.keys():
                    _note_version(sys.modules[name], complete.versions[name])
                snapshot = complete
                module = self._import(snapshot)
            self._snapshots[key] = snapshot
            return module, snapshot

    def activate(self, snapshot: SourceSnapshot) -> None:
        """Make each name in a snapshot mean its module, whether that is loaded yet or not.

        A module from an older source leaves `sys.modules`. So does a namesake from another folder,
        which comes back with its own snapshot.
        """
        with self._lock:
            self.serve(snapshot)
            loaded = {name: self._loaded_from(name, file) for name, file in snapshot.files.items()}
            current = {
                name: next((m for m in modules if _is_current(m, snapshot, name)), None)
                for name, modules in loaded.items()
            }
            stale = {name for name in loaded if loaded[name] and not current[name]}
            while importers := {n for n, f in snapshot.files.items() if f.imports & stale} - stale:
                stale |= importers
            for name in sorted(current):  # A package comes before its modules.
                module = None if name in stale else current[name]
                self._replace(name, module)
                self._set_aside.pop((name, os.path.realpath(snapshot.files[name].location)), None)
                if module:
                    _note_version(module, snapshot.versions[name])

    def restore(
        self, snapshots: Iterable[SourceSnapshot], modules: Mapping[str, ModuleType]
    ) -> None:
        """Bring back the modules that a run began with, if others have taken their names since."""
        with self._lock:
            for snapshot in snapshots:
                if any(self._active.get(name) is not snapshot for name in snapshot.files):
                    for name in sorted(snapshot.files.keys() & modules.keys()):
                        self._replace(name, modules[name])
                    self.activate(snapshot)

    def serve(self, snapshot: SourceSnapshot) -> None:
        """Have the imports that a snapshot's code makes later read the snapshot, not the disk."""
        self._active.update(dict.fromkeys(snapshot.files, snapshot))
        if self not in sys.meta_path:
            sys.meta_path.insert(0, self)

    def freeze(self, snapshots: Mapping[str, SourceSnapshot]) -> None:
        """From now on, load these snapshots, by reference, whatever the disk holds."""
        self.frozen = snapshots
        for snapshot in snapshots.values():
            self.activate(snapshot)

    def find_spec(
        self, fullname: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        """Answer an import that is made by or for a snapshot's code. Others are left to Python."""
        snapshot = self._active.get(fullname)
        if snapshot is None or target is not None:  # A reload has a target.
            return None
        is_frozen = self.frozen is not None and snapshot in self.frozen.values()
        if not (is_frozen or snapshot is self._loading or _is_called_by(snapshot)):
            return None
        file = snapshot.files[fullname]
        loader = SnapshotLoader(fullname, file, snapshot.versions[fullname])
        spec = ModuleSpec(fullname, loader, origin=file.path)
        spec.has_location = file.path is not None
        spec.submodule_search_locations = None if file.folders is None else list(file.folders)
        return spec

    def _find(self, reference: str) -> ModuleSpec | None:
        """Return the spec of the user's module that a reference means, if it means one."""
        if reference.endswith(".py"):
            return self._find_file(reference)
        self._add_folder(os.getcwd())
        name, *inner_names = reference.split(".")
        spec = sources.find_top_level(name, None) if name else None
        if spec and sources.import_folder(spec) in self._added_folders:
            spec = sources.find_top_level(name, os.getcwd())  # Not an earlier reference's folder.
        for inner in inner_names:
            name = f"{name}.{inner}"
            spec = sources.find_submodule(name, spec)
        return spec

    def _find_file(self, reference: str) -> ModuleSpec | None:
        path = os.path.abspath(os.path.expanduser(reference))
        if not os.path.isfile(path):
            raise UsageError(f"No file {short_repr(reference, 200)}.")
        folder, file_name = os.path.split(path)
        name = file_name.removesuffix(".py").replace(".", "_")
        self._add_folder(folder)
        if sources.is_installed(name) and sources.is_users("", path):
            raise UsageError(
                f"The module name {name} is taken by an installed module. "
                f"Rename {files.relative_to_cwd(Path(path))}."
            )
        return importlib.util.spec_from_file_location(name, path)

    def _add_folder(self, folder: str) -> None:
        # The folder stays on the path, for the neighbours that a module imports by a computed name.
        if folder not in sys.path:
            sys.path.append(folder)
            self._added_folders.add(folder)

    def _import(self, snapshot: SourceSnapshot) -> ModuleType:
        self.activate(snapshot)
        outer, self._loading = self._loading, snapshot
        try:
            return importlib.import_module(snapshot.root)
        finally:
            self._loading = outer

    def _loaded_from(self, name: str, file: SourceFile) -> list[ModuleType]:
        """Return the modules of a name that were loaded from this very file, at any time."""
        present = sys.modules.get(name)
        earlier = self._set_aside.get((name, os.path.realpath(file.location)))
        return list(
            filter(None, [present if present and _is_from(present, file) else None, earlier])
        )

    def _replace(self, name: str, module: ModuleType | None) -> None:
        """Put a module, or none, in the place of the present one and of its submodules."""
        if sys.modules.get(name) is module:
            return
        keys = [key for key in sys.modules.copy() if f"{key}.".startswith(f"{name}.")]
        # Submodules first: a package without `__init__.py` finds its folders through its parent.
        for key in sorted(keys, reverse=True):
            if old := sys.modules.pop(key):
                self._set_aside[key, _location(old)] = old
        package_name, _, attribute = name.rpartition(".")
        package = vars(sys.modules[package_name]) if package_name in sys.modules else {}
        if isinstance(package.get(attribute), ModuleType):
            del package[attribute]
        if module:
            sys.modules[name] = module
            package.setdefault(attribute, module)


def _location(module: ModuleType) -> str:
    folders = os.pathsep.join(vars(module).get("__path__", ()))
    return os.path.realpath(vars(module).get("__file__") or folders)


def _is_from(module: ModuleType, file: SourceFile) -> bool:
    """Return whether a loaded module is the one at a file's place."""
    if file.path or vars(module).get("__file__"):
        return _location(module) == os.path.realpath(file.location)
    # A package without `__init__.py` gains a folder whenever `sys.path` does.
    folders = set(map(os.path.realpath, vars(module).get("__path__", ())))
    return folders.issuperset(map(os.path.realpath, file.folders or ()))


def _note_version(module: ModuleType, version: str) -> None:
    if noted := staleness.loaded_source(vars(module)):
        noted.version = version


def _is_current(module: ModuleType, snapshot: SourceSnapshot, name: str) -> bool:
    """Return whether a module is what importing it from a snapshot would give."""
    namespace, file = vars(module), snapshot.files[name]
    if file.path is None:
        return True
    if (noted := staleness.loaded_source(namespace)) and noted.version:
        return noted.version == snapshot.versions[name]
    return staleness.module_matches(namespace, file.content) and staleness.imports_match(
        namespace, snapshot.files
    )


def _is_called_by(snapshot: SourceSnapshot) -> bool:
    """Return whether one of a snapshot's functions is among the callers."""
    paths = {file.path for file in snapshot.files.values()}
    codes = (frame.f_code for frame, _ in traceback.walk_stack(sys._getframe()))
    return any(code.co_filename in paths and code.co_name != "<module>" for code in codes)


user_modules = UserModules()
