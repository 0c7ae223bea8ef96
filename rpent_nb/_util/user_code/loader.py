"""Import a user's modules from a snapshot of their sources, and again after an edit.

An edited module runs again in the same module object, as with `importlib.reload`. Only while a run
in progress holds it is it loaded as a copy, so that the run is unaffected.
"""

import functools
import importlib
import importlib.abc
import importlib.util
import linecache
import os
import sys
import threading
import traceback
import warnings
import weakref
from collections.abc import Iterable, Mapping, Sequence
from importlib.machinery import ModuleSpec, SourceFileLoader
from pathlib import Path
from types import CodeType, FunctionType, ModuleType

from rpent_nb._util import files
from rpent_nb._util.disk_cache import content_hash
from rpent_nb._util.user_code import sources, staleness
from rpent_nb._util.user_code.module_table import ModuleTable, is_from
from rpent_nb._util.user_code.sources import SourceFile, SourceSnapshot
from rpent_nb.errors import UsageError, short_repr

_PRIVATE_MARK = "__at_"  # In the module name of a file whose own name the program has taken.


class SourceLoader(SourceFileLoader):
    """Runs a module from a given source. It uses no `.pyc` file, which can miss an edit."""

    def __init__(self, name: str, path: str, content: bytes) -> None:
        super().__init__(name, path)
        self._content = content

    def get_code(self, fullname: str | None) -> CodeType:
        return compile(self._content, self.path, "exec", dont_inherit=True)

    def exec_module(self, module: ModuleType) -> None:
        linecache.cache.pop(self.path, None)  # It too goes by the file's size and time.
        super().exec_module(module)
        staleness.note_source(vars(module), self._content)


class UserModules(importlib.abc.MetaPathFinder):
    """Loads the user's modules in this process, and is the import hook that serves their sources.

    Attributes:
        frozen: In a sweep's worker, the snapshots that stand in for the disk, by reference.
    """

    def __init__(self) -> None:
        self.frozen: Mapping[str, SourceSnapshot] | None = None
        self._lock = threading.RLock()
        self._table = ModuleTable()
        self._snapshots: dict[tuple[str, str], SourceSnapshot] = {}  # By reference and folder.
        self._active: dict[str, SourceSnapshot] = {}  # By the name of each module in one.
        self._held: dict[int, list[SourceSnapshot]] = {}  # By the id of the holder.
        self._added_folders: set[str] = set()
        self._loading: SourceSnapshot | None = None

    def load(self, reference: str) -> tuple[ModuleType, SourceSnapshot | None]:
        """Import a module as its files are now. Only what an edit reaches runs again.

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
            snapshot, search_path = self.read(spec), list(sys.path)
            module = self._import(snapshot)
            if sys.path != search_path:  # More of its imports are found now.
                snapshot = self.read(spec)
                module = self._import(snapshot)
            self._snapshots[key] = snapshot
            return module, snapshot

    def read(self, spec: ModuleSpec) -> SourceSnapshot:
        """Read a module's files, and those of the user's modules that it imports."""
        return SourceSnapshot.read(spec, functools.partial(self._find_import, spec))

    def hold(self, holder: object, snapshots: Iterable[SourceSnapshot]) -> None:
        """Keep edits away from some snapshots' modules, until `release` or the holder's end."""
        with self._lock:
            if held := list(snapshots):
                self._held[id(holder)] = held
                weakref.finalize(holder, self._held.pop, id(holder), None)

    def release(self, holder: object) -> None:
        """End a `hold`, if there is one."""
        if id(holder) in self._held:
            with self._lock:
                self._held.pop(id(holder), None)
                if not self._held:
                    self._table.drop_copies()

    def restore(
        self, snapshots: Iterable[SourceSnapshot], modules: Mapping[str, ModuleType]
    ) -> None:
        """Bring back the modules that a run began with, if others have taken their names since."""
        with self._lock:
            for snapshot in snapshots:
                if all(self._active.get(name) is snapshot for name in snapshot.files) and all(
                    sys.modules.get(name) is module for name, module in modules.items()
                ):
                    continue
                self.serve(snapshot)
                for name, file in sorted(snapshot.files.items()):
                    matching = (m for m in self._table.loaded_from(name, file) if _matches(m, file))
                    self._table.put(name, modules.get(name) or next(matching, None))

    def serve(self, snapshot: SourceSnapshot) -> None:
        """Have the imports that a snapshot's code makes later find the snapshot's files."""
        self._active.update(dict.fromkeys(snapshot.files, snapshot))
        if self not in sys.meta_path:
            sys.meta_path.insert(0, self)

    def freeze(self, snapshots: Mapping[str, SourceSnapshot]) -> None:
        """From now on, load these snapshots, by reference, whatever the disk holds."""
        with self._lock:
            self.frozen = snapshots
            for snapshot in snapshots.values():
                self._activate(snapshot)

    def find_spec(
        self, fullname: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        """Answer an import by or for a snapshot's code, or a reload of it. Python does the rest.

        The source comes from the disk, unless a run or a worker holds the snapshot.
        """
        if (snapshot := self._active.get(fullname)) is None:
            return None
        file = snapshot.files[fullname]
        if target is not None:  # A reload.
            return _spec_from_disk(fullname, file) if is_from(target, file) else None
        if snapshot is self._loading or snapshot in (self.frozen or {}).values():
            return _spec(fullname, file, file.content)
        if not _is_called_by(snapshot):
            return None
        if snapshot in self._held_snapshots():
            return _spec(fullname, file, file.content)
        return _spec_from_disk(fullname, file)

    def _held_snapshots(self) -> list[SourceSnapshot]:
        return [snapshot for held in list(self._held.values()) for snapshot in held]

    def _find(self, reference: str) -> ModuleSpec | None:
        """Return the spec of the user's module that a reference means, if it means one."""
        if reference.endswith(".py"):
            return self._find_file(reference)
        self._add_folder(os.getcwd())
        name, *inner_names = reference.split(".")
        if not name:
            return None
        spec = self._find_own(name) or sources.find_top_level(name, os.getcwd())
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
                f"The module name {name} is taken by an installed module. Rename {_shown(path)}."
            )
        if (own := self._find_own(name)) and not _is_same_file(own.origin, path):
            name = f"{name}{_PRIVATE_MARK}{content_hash(ascii(os.path.realpath(path)))[:8]}"
        return importlib.util.spec_from_file_location(name, path)

    def _find_own(self, name: str) -> ModuleSpec | None:
        """Return the module that `import name` gives the program without the folders added here."""
        spec = sources.find_top_level(name, None)
        is_own = spec and spec.origin and sources.import_folder(spec) not in self._added_folders
        return spec if is_own else None

    def _find_import(self, root: ModuleSpec, name: str) -> ModuleSpec | None:
        """Return what a name means to a module: the program's own, or else its neighbour."""
        folder = sources.import_folder(root)
        own, beside = self._find_own(name), sources.find_top_level(name, folder)
        is_added = folder in self._added_folders
        if is_added and own and beside and not _is_same_file(own.origin, beside.origin):
            message = (
                f"In {_shown(root.origin or folder)}, `import {name}` gives {_shown(own.origin)}, "
                f"and not its neighbour {_shown(beside.origin)}. Rename one of the two."
            )
            if _PRIVATE_MARK in root.name:  # It is a variant, which is meant to have its own.
                raise UsageError(message)
            warnings.warn(message, stacklevel=1)
        return own or beside

    def _add_folder(self, folder: str) -> None:
        # The folder stays on the path, for the neighbours that a module imports by a computed name.
        if folder not in sys.path:
            if (real := os.path.realpath(folder)) not in map(os.path.realpath, sys.path):
                self._added_folders.add(real)
            sys.path.append(folder)

    def _import(self, snapshot: SourceSnapshot) -> ModuleType:
        outer, self._loading = self._loading, snapshot
        try:
            self._activate(snapshot)
            return importlib.import_module(snapshot.root)
        finally:
            self._loading = outer

    def _activate(self, snapshot: SourceSnapshot) -> None:
        """Make each name in a snapshot mean its module, and rerun those that an edit reaches."""
        self.serve(snapshot)
        loaded = {}
        for name, file in snapshot.files.items():
            if modules := self._table.loaded_from(name, file):
                loaded[name] = next((one for one in modules if _matches(one, file)), modules[0])
        stale = {name for name, module in loaded.items() if not _is_current(module, name, snapshot)}
        stale = _with_dependents(stale, {name: snapshot.inputs[name] for name in loaded})
        held = {file.location for one in self._held_snapshots() for file in one.files.values()}
        if any(snapshot.files[name].location in held for name in stale):
            # Whatever refers to a module that is copied must be copied too.
            needs = {n: f.imports | {n.rpartition(".")[0]} for n, f in snapshot.files.items()}
            copied = _with_dependents(stale, needs)
            loaded = {name: module for name, module in loaded.items() if name not in copied}
            stale = set()
        for name in sorted(snapshot.files):  # A package comes before its modules.
            self._table.put(name, loaded.get(name))
        while stale:
            name = min(sorted(stale), key=lambda name: len(snapshot.inputs[name] & stale))
            _run_again(loaded[name], name, snapshot.files[name])
            stale.remove(name)


def _with_dependents(names: set[str], needs: Mapping[str, frozenset[str]]) -> set[str]:
    """Return some modules' names, and those of the modules that need one, directly or not."""
    while more := {name for name, needed in needs.items() if needed & names} - names:
        names = names | more
    return names


def _matches(module: ModuleType, file: SourceFile) -> bool:
    return file.path is None or staleness.module_matches(vars(module), file.content)


def _is_current(module: ModuleType, name: str, snapshot: SourceSnapshot) -> bool:
    """Return whether a module is what importing it from a snapshot would give."""
    namespace, file = vars(module), snapshot.files[name]
    return (
        _matches(module, file)
        and not staleness.has_newer_input(namespace, name, snapshot)
        and staleness.copies_match(namespace, file, snapshot)
    )


def _run_again(module: ModuleType, name: str, file: SourceFile) -> None:
    """Run a module's new source in it. If that fails, the module stays as it was."""
    namespace, spec = vars(module), _spec(name, file, file.content)
    before = dict(namespace)
    for key, value in before.items():
        if type(value) is FunctionType:  # A tool that the file no longer has must not linger.
            del namespace[key]
    namespace.update(__spec__=spec, __loader__=spec.loader)
    try:
        SourceLoader(name, file.path or file.location, file.content).exec_module(module)
    except BaseException:
        namespace.update(before)
        for key in namespace.keys() - before.keys():
            del namespace[key]
        raise


def _spec(name: str, file: SourceFile, content: bytes) -> ModuleSpec:
    spec = ModuleSpec(
        name, SourceLoader(name, file.path or file.location, content), origin=file.path
    )
    spec.has_location = file.path is not None
    spec.submodule_search_locations = None if file.folders is None else list(file.folders)
    return spec


def _spec_from_disk(name: str, file: SourceFile) -> ModuleSpec | None:
    try:
        return _spec(name, file, sources.read_file(file.path) if file.path else b"")
    except OSError:
        return None


def _is_same_file(one: str | None, other: str | None) -> bool:
    return sources.real_location(one, ()) == sources.real_location(other, ())


def _shown(path: str | None) -> str:
    return str(files.relative_to_cwd(Path(path or "")))


def _is_called_by(snapshot: SourceSnapshot) -> bool:
    """Return whether one of a snapshot's functions is among the callers."""
    frames = (frame for frame, _ in traceback.walk_stack(sys._getframe()))
    paths = {frame.f_code.co_filename for frame in frames if frame.f_code.co_name != "<module>"}
    locations = {file.location for file in snapshot.files.values()}
    return not locations.isdisjoint(map(os.path.realpath, paths))


user_modules = UserModules()
