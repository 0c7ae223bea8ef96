"""Describe the user's code that a run uses, and refuse an object whose file has been edited."""

import contextlib
import functools
import inspect
import sys
from collections.abc import Iterable, Iterator
from importlib.machinery import SourceFileLoader
from pathlib import Path
from types import FunctionType, MethodType, ModuleType
from typing import Any

from rpent_nb._util import files
from rpent_nb._util.user_code import sources, staleness, syntax
from rpent_nb._util.user_code.loader import user_modules
from rpent_nb._util.user_code.module_table import is_from
from rpent_nb._util.user_code.sources import SourceFile, SourceSnapshot
from rpent_nb._util.user_code.staleness import Namespace
from rpent_nb.errors import UsageError

_SCALARS = (bool, int, float, str, bytes)


class CodeIdentity:
    """The user's code behind some functions, classes, instances and modules, as it is loaded.

    Code from a file stands for that whole file, and for the user's files that it imports. Code from
    a notebook or the main script stands for its bytecode, and for the functions, modules, numbers
    and strings that it names. Installed packages are left out.

    Args:
        things: Objects, and references of the form `module` or `file.py`, which are loaded.
        refuse_edited: If False, an object from an edited file stands for the file as it is now.

    Attributes:
        snapshots: The files' sources, by reference or by the name of an object's module.

    Raises:
        UsageError: If an object comes from a file that was edited after it was imported.
    """

    def __init__(self, *things: Any, refuse_edited: bool = True) -> None:
        self._refuse_edited = refuse_edited and user_modules.frozen is None
        self.snapshots: dict[str, SourceSnapshot] = {}
        self._descriptions: set[str] = set()  # Of the code that has no file.
        self._functions: list[FunctionType] = []
        self._visited: dict[int, Any] = {}
        self._by_path: dict[str, SourceSnapshot] = {}
        for thing in things:
            if not isinstance(thing, str):
                self._add_with_attributes(thing)
            elif snapshot := user_modules.load(thing)[1]:
                self.snapshots[thing] = snapshot
        self._modules = {
            name: module
            for snapshot in self.snapshots.values()
            for name in snapshot.files
            if (module := sys.modules.get(name))
        }
        self._specs = {name: module.__spec__ for name, module in self._modules.items()}
        for module in self._modules.values():
            self._functions += staleness.own_functions(vars(module))
        self._codes = [function.__code__ for function in self._functions]

    @property
    def fingerprints(self) -> dict[str, str]:
        """A hash of each file's code, by the name of its module. Comments don't count."""
        return {name: syntax.fingerprint(file.content) for name, file in self._files() if file.path}

    @property
    def text(self) -> str:
        """A text to hash, which is the same wherever the files lie. Empty if there is no code.

        It includes the files' constants that the program has given another number or string.
        """
        parts = {syntax.fingerprint(file.content) for _, file in self._files() if file.path}
        for name, file in self._files():
            if module := self._modules.get(name):
                parts.update(_scalars(staleness.overridden_constants(vars(module), file)))
        return "\n".join(map(ascii, sorted(parts | self._descriptions)))

    def prepare_call(self) -> None:
        """Make sure that a call of this code, and the imports in it, will run what `text` says.

        Raises:
            UsageError: If `%autoreload` or `importlib.reload` has brought in an edit.
        """
        pairs = zip(self._functions, self._codes, strict=True)
        changed = [
            function.__module__
            for function, code in pairs
            if function.__code__ is not code
            and staleness.instructions(function.__code__) != staleness.instructions(code)
        ]
        changed += [
            name
            for name, file in self._files()
            if name in self._modules
            and self._modules[name].__spec__ is not self._specs[name]
            and not staleness.module_matches(vars(self._modules[name]), file.content)
        ]
        if changed:
            raise UsageError(
                f"The module {changed[0]} was reloaded during this run, which has recorded its "
                "earlier code. To use the new code, fork the run or start another."
            )
        user_modules.restore(self.snapshots.values(), self._modules)

    def _files(self) -> Iterator[tuple[str, SourceFile]]:
        return (item for snapshot in self.snapshots.values() for item in snapshot.files.items())

    def _add_with_attributes(self, thing: Any) -> None:
        self._add(thing)
        if not isinstance(thing, type | ModuleType):
            self._add_all(getattr(getattr(thing, "__self__", thing), "__dict__", {}).values())

    def _add_all(self, things: Iterable[Any]) -> None:
        for thing in list(things):
            self._add(thing)

    def _add(self, thing: Any) -> None:
        if thing is None or id(thing) in self._visited:
            return
        self._visited[id(thing)] = thing
        kind = type(thing)
        if kind is FunctionType:
            self._add_function(thing)
        elif kind is MethodType:
            self._add_all([thing.__func__, thing.__self__])
        elif kind is functools.partial:
            self._add_all([thing.func, *thing.args, *thing.keywords.values()])
        elif kind is ModuleType:
            self._add_file(vars(thing))
        elif issubclass(kind, type):
            self._add_class(thing)
        else:
            self._add_all([kind, inspect.getattr_static(thing, "__wrapped__", None)])

    def _add_class(self, kind: type) -> None:
        module = sys.modules.get(kind.__module__)
        if module and _is_library(vars(module)):
            return
        self._add_all(kind.__bases__)
        self._add_all(staleness.functions_in(vars(kind), nested=True))
        if not self._add_file(vars(module) if module else {"__name__": kind.__module__}):
            public = {name: value for name, value in vars(kind).items() if name[0] != "_"}
            self._descriptions.update(_scalars(public))

    def _add_function(self, function: FunctionType) -> None:
        namespace = function.__globals__
        self._add(vars(function).get("__wrapped__"))
        if _is_library(namespace):
            return
        self._functions.append(function)
        self._add_all(_closure(function))
        if snapshot := self._add_file(namespace):
            file = snapshot.files[snapshot.root]
            if self._refuse_edited and not staleness.function_matches(function, file.content):
                raise _edited_error(file.location)
            return
        names = {
            name for code in staleness.nested_codes(function.__code__) for name in code.co_names
        }
        used = {name: namespace[name] for name in names if name in namespace}
        defaults = dict(enumerate(function.__defaults__ or ())) | (function.__kwdefaults__ or {})
        lines = [staleness.instructions(function.__code__), *_scalars(defaults), *_scalars(used)]
        self._descriptions.add("\n".join(lines))
        self._add_all(used.values())

    def _add_file(self, namespace: Namespace) -> SourceSnapshot | None:
        """Add a module's files, and return them. If it is not from a user's file, return None."""
        name, spec = namespace.get("__name__", ""), namespace.get("__spec__")
        if user_modules.frozen is not None and name in user_modules.frozen:
            return self.snapshots.setdefault(name, user_modules.frozen[name])
        if spec is None or spec.name != name or not sources.is_users(name, spec.origin):
            return None
        if not sources.readable(spec):
            return None
        if spec.origin not in self._by_path:
            snapshot = user_modules.read(spec)
            if self._refuse_edited:
                _require_current(namespace, snapshot)
            user_modules.serve(snapshot)
            self._by_path[spec.origin] = snapshot
            self.snapshots[spec.origin if name in self.snapshots else name] = snapshot
        return self._by_path[spec.origin]


def note_file(function: Any) -> None:
    """Note the source of a function's module, if that is not known yet, to know any later edit."""
    function = inspect.unwrap(function)
    namespace = getattr(function, "__globals__", {})
    spec = namespace.get("__spec__")
    if not spec or type(spec.loader) is not SourceFileLoader or _is_library(namespace):
        return
    with contextlib.suppress(OSError):
        content = sources.read_file(spec.origin)
        if not getattr(spec, "_initializing", False):
            staleness.module_matches(namespace, content)
        elif staleness.function_matches(function, content):  # It is not from an outdated .pyc.
            staleness.note_source(namespace, content)


def require_unedited(thing: Any) -> None:
    """Refuse a function, class or instance whose file was edited after it was imported.

    Raises:
        UsageError: If that file was, or one of the user's files that it imports.
    """
    CodeIdentity(thing)


def _require_current(root: Namespace, snapshot: SourceSnapshot) -> None:
    """Raise `UsageError` unless each loaded module of a snapshot holds what its file does."""
    loaded = {
        name: vars(module)
        for name, file in snapshot.files.items()
        if file.path and (module := sys.modules.get(name)) and is_from(module, file)
    }
    pairs = [(one, snapshot.files[name]) for name, one in (loaded | {snapshot.root: root}).items()]
    for namespace, file in pairs:
        if not staleness.module_matches(namespace, file.content):
            raise _edited_error(file.location)
    for namespace, file in pairs:
        if not staleness.copies_match(namespace, file, snapshot):
            raise _edited_error(file.location, "imported code that has been edited since")


def _edited_error(path: str, problem: str = "was edited after it was imported") -> UsageError:
    return UsageError(
        f"{files.relative_to_cwd(Path(path))} {problem}, so the old code would run. Reload it with "
        "importlib.reload and make your objects again, or restart Python."
    )


def _is_library(namespace: Namespace) -> bool:
    """Return whether a module is Python's, rpent-nb's or an installed one."""
    name, path = namespace.get("__name__") or "", namespace.get("__file__")
    if not path and name.partition(".")[0] in sys.stdlib_module_names:
        return True
    return name != "__main__" and not sources.is_users(name, path or "<memory>")


def _closure(function: FunctionType) -> Iterator[Any]:
    for cell in function.__closure__ or ():
        with contextlib.suppress(ValueError):  # The variable has no value yet.
            yield cell.cell_contents


def _scalars(values: dict[Any, Any]) -> Iterator[str]:
    """Yield `name = value` for each number and string, in the order of the names."""
    for name in sorted(values, key=str):
        if type(values[name]) in _SCALARS:
            yield f"{name} = {values[name]!r}"
