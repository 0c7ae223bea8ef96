"""Tell whether code in memory is the code that its file holds now.

Python does not keep a module's source. So the source is noted when a module is loaded, or else the
first time that it is seen. That first time, its functions are compared with the file's.
"""

import ast
import collections
import contextlib
import dis
import functools
import importlib.util
import inspect
import itertools
import marshal
import os
import sys
import warnings
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from importlib.machinery import SourceFileLoader
from pathlib import Path
from types import CodeType, FunctionType
from typing import Any

import psutil

from rpent_nb._util.user_code import sources, syntax
from rpent_nb._util.user_code.sources import SourceFile, SourceSnapshot

Namespace = Mapping[str, Any]
"""A module's globals. A function keeps them after its module has left `sys.modules`."""

# Instructions that depend on a function's layout, or on the rest of its file.
_INCIDENTAL = frozenset({"NOP", "EXTENDED_ARG", "PUSH_NULL"})
_PYC_HEADER_BYTES = 16


@dataclass
class LoadedSource:
    """What a module was loaded from. It is the `loader_state` of the spec, which a reload renews.

    Attributes:
        content: The module's source.
        codes: The code of each of its functions. `%autoreload` swaps these in place.
        serial: A number that is higher for a module that was noted later.
    """

    content: bytes
    codes: dict[FunctionType, CodeType]
    serial: int


_serials = itertools.count()
# By real path, each different source that a module was loaded from, with its first serial.
_history = collections.defaultdict[str, list[tuple[int, bytes]]](list)


def note_source(namespace: Namespace, content: bytes) -> None:
    """Record that a module has just been loaded from `content`."""
    serial = next(_serials)
    codes = {function: function.__code__ for function in own_functions(namespace)}
    namespace["__spec__"].loader_state = LoadedSource(content, codes, serial)
    history = _history[os.path.realpath(namespace.get("__file__") or "")]
    if not history or not syntax.is_same_code(history[-1][1], content):
        history.append((serial, content))


def loaded_source(namespace: Namespace) -> LoadedSource | None:
    """Return what `note_source` recorded, unless Python has reloaded the module since."""
    noted = getattr(namespace.get("__spec__"), "loader_state", None)
    return noted if isinstance(noted, LoadedSource) else None


def module_matches(namespace: Namespace, content: bytes) -> bool:
    """Return whether a module holds the code of `content`. Comments and layout don't count."""
    noted = loaded_source(namespace)
    if noted and all(function.__code__ is code for function, code in noted.codes.items()):
        if syntax.is_same_code(noted.content, content):
            return True
        if not _was_patched(namespace, noted, content):
            return False
    if _may_have_changed(namespace) and _shows_edit(namespace, content):
        return False
    note_source(namespace, content)
    return True


def function_matches(function: FunctionType, content: bytes) -> bool:
    """Return whether a function is one that `content`, its module's source, defines."""
    code, namespace = function.__code__, function.__globals__
    if not _is_from_file(function) or not _may_have_changed(namespace):
        return True
    defaults = _outline(namespace, content).defaults.get(code.co_qualname, {})
    parameters = inspect.signature(function, follow_wrapped=False).parameters
    return instructions(code) in _compiled_functions(content).get(code.co_name, ()) and all(
        name in parameters and _is_equal(parameters[name].default, value)
        for name, value in defaults.items()
    )


def copies_match(namespace: Namespace, file: SourceFile, snapshot: SourceSnapshot) -> bool:
    """Return whether what a module took with `from ... import` is up to date.

    Reloading a module leaves as they were the functions and constants that others took from it.
    """
    for name, dotted in file.outline.copied.items():
        module_name, _, original = dotted.rpartition(".")
        source = snapshot.files.get(module_name)
        if source is None or not _written_since_start(source.path or ""):
            continue
        everything = {one: one for one in (*source.outline.defined, *source.outline.constants)}
        for here, there in (everything if original == "*" else {name: original}).items():
            if _is_outdated_copy(namespace.get(here), there, source):
                return False
    return True


def has_newer_input(namespace: Namespace, name: str, snapshot: SourceSnapshot) -> bool:
    """Return whether a module was loaded before an edit that reaches it was."""
    noted = loaded_source(namespace)
    histories = (
        _history.get(snapshot.files[other].location, []) for other in snapshot.inputs[name]
    )
    return any(noted and len(one) > 1 and one[-1][0] > noted.serial for one in histories)


def overridden_constants(namespace: Namespace, file: SourceFile) -> dict[str, Any]:
    """Return the present value of each of a file's constants that the program has set anew."""
    constants = file.outline.constants.items()
    return {
        name: namespace[name]
        for name, value in constants
        if not _is_equal(namespace.get(name, value), value)
    }


def renew_annotations(function: FunctionType) -> None:
    """Give a function the annotations in its file. `%autoreload` patches all of it but those."""
    namespace = function.__globals__
    if not _has_autoreload() or not _may_have_changed(namespace):
        return
    content = Path(namespace["__file__"]).read_bytes()
    for statement in syntax.parse(content).body:
        if (
            isinstance(statement, ast.FunctionDef | ast.AsyncFunctionDef)
            and statement.name == function.__qualname__
            and function_matches(function, content)
        ):
            arguments = (*statement.args.args, *statement.args.kwonlyargs)
            nodes = {one.arg: one.annotation for one in arguments} | {"return": statement.returns}
            with contextlib.suppress(NameError):  # A name that only a type checker imports.
                values = {
                    name: eval(ast.unparse(node), dict(namespace))
                    for name, node in nodes.items()
                    if node
                }
                function.__annotations__.clear()  # In place: a wrapper shares the dict.
                function.__annotations__.update(values)


def own_functions(namespace: Namespace) -> Iterator[FunctionType]:
    """Yield the functions and methods that a module holds, but for those that it imported."""
    return (function for function in functions_in(namespace) if function.__globals__ is namespace)


def functions_in(holder: Mapping[str, Any], *, nested: bool = False) -> Iterator[FunctionType]:
    """Yield the functions in a module's or a class's namespace, and the methods of its classes."""
    for member in list(holder.values()):
        kind = type(member)  # Not `isinstance`, which would wake up a lazy proxy.
        if issubclass(kind, type) and not nested:
            yield from functions_in(vars(member), nested=True)
        elif kind is property:
            yield from functions_in({"getter": member.fget})
        elif kind in (FunctionType, staticmethod, classmethod):
            yield from (f for f in (member, inspect.unwrap(member)) if type(f) is FunctionType)


def instructions(code: CodeType) -> str:
    """Return what a function does as text: its name, arguments, docstring and bytecode.

    Line numbers are left out, because `%autoreload` does not keep them.
    """
    docstring = [text for text in code.co_consts[:1] if isinstance(text, str)]
    lines = [f"{code.co_name} {code.co_varnames} {' '.join(docstring).split()}"]
    for step in dis.get_instructions(code):
        if step.opname not in _INCIDENTAL:
            argument = "" if step.opcode in dis.hasjrel else _constant_text(step.argval)
            lines.append(f"{step.opname.replace('LOAD_METHOD', 'LOAD_ATTR')} {argument}")
    return "\n".join(lines)


def nested_codes(code: CodeType) -> Iterator[CodeType]:
    """Yield a code object, and those of the functions and classes in it, at any depth."""
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from nested_codes(constant)


def _constant_text(value: Any) -> str:
    if isinstance(value, CodeType):
        return instructions(value)
    return repr(sorted(map(repr, value))) if isinstance(value, frozenset) else repr(value)


def _shows_edit(namespace: Namespace, content: bytes) -> bool:
    """Return whether a module of unknown source is sure not to have come from `content`."""
    if getattr(namespace.get("__spec__"), "_initializing", False):  # It is still being imported.
        return False
    outline, compiled = _outline(namespace, content), _compiled_functions(content)
    if not compiled or not outline.defined <= namespace.keys():
        return True
    # A reload leaves behind what the file no longer defines, so only its present names count.
    present = {name: namespace[name] for name in outline.defined}
    functions = (one for one in functions_in(present) if one.__globals__ is namespace)
    if not all(function_matches(function, content) for function in functions):
        return True
    # Another value may be the program's doing, unless it is what the file held before.
    noted = loaded_source(namespace)
    before = _outline(namespace, noted.content).constants if noted else _cached_constants(namespace)
    return any(
        name in before
        and not _is_equal(before[name], value)
        and _is_equal(namespace.get(name), before[name])
        for name, value in outline.constants.items()
    )


def _was_patched(namespace: Namespace, noted: LoadedSource, content: bytes) -> bool:
    """Return whether `%autoreload` has given a module a new function or constant of `content`."""
    if not _has_autoreload():
        return False
    before, now = _outline(namespace, noted.content), _outline(namespace, content)
    return any(name in namespace for name in now.defined - before.defined) or any(
        not _is_equal(before.constants.get(name), value) and _is_equal(namespace.get(name), value)
        for name, value in now.constants.items()
    )


def _is_outdated_copy(value: Any, name: str, source: SourceFile) -> bool:
    """Return whether a value is what a name meant in a file before an edit, and no longer does."""
    if name in source.outline.constants and not _is_equal(value, source.outline.constants[name]):
        earlier = (syntax.outline(old, source.package) for _, old in _history[source.location])
        return any(
            _is_equal(value, one.constants[name]) for one in earlier if name in one.constants
        )
    return name in source.outline.defined and any(
        os.path.realpath(function.__code__.co_filename) == source.location
        and not function_matches(function, source.content)
        for function in functions_in({name: value})
    )


def _cached_constants(namespace: Namespace) -> dict[str, Any]:
    """Return the constants in a module's `.pyc` file, which Python writes as it imports it."""
    try:
        cached = Path(namespace.get("__cached__") or "").read_bytes()
        if not cached.startswith(importlib.util.MAGIC_NUMBER):
            return {}
        code = marshal.loads(cached[_PYC_HEADER_BYTES:])
    except (OSError, EOFError, ValueError):
        return {}
    steps = (step for step in dis.get_instructions(code) if step.opname not in _INCIDENTAL)
    return {
        store.argval: load.argval
        for load, store in itertools.pairwise(steps)
        if load.opname in ("LOAD_CONST", "LOAD_SMALL_INT") and store.opname == "STORE_NAME"
    }


def _outline(namespace: Namespace, content: bytes) -> syntax.Outline:
    return syntax.outline(content, namespace.get("__package__") or "")


def _is_equal(value: Any, literal: Any) -> bool:
    return type(value) is type(literal) and repr(value) == repr(literal)


def _has_autoreload() -> bool:
    return "IPython.extensions.autoreload" in sys.modules


def _is_from_file(function: FunctionType) -> bool:
    """Return whether a function is written out in its module, unlike a dataclass's methods."""
    paths = function.__code__.co_filename, function.__globals__.get("__file__") or ""
    return paths[0] == paths[1] or os.path.realpath(paths[0]) == os.path.realpath(paths[1])


def _may_have_changed(namespace: Namespace) -> bool:
    """Return whether a module's file may have been written since the import, and can be compared.

    Another loader, such as pytest's, may change the code that it loads.
    """
    is_plain = isinstance(namespace.get("__loader__"), SourceFileLoader)
    return is_plain and _written_since_start(namespace.get("__file__") or "")


def _written_since_start(path: str) -> bool:
    start = _process_start() - sources.CLOCK_MARGIN_S
    return os.path.isfile(path) and os.path.getctime(path) > start


@functools.cache
def _process_start() -> float:
    return float(psutil.Process().create_time())


@functools.lru_cache(64)
def _compiled_functions(content: bytes) -> dict[str, set[str]]:
    """Return the `instructions` of all the code in a source, by name. Invalid code has none."""
    compiled: dict[str, set[str]] = {}
    with contextlib.suppress(SyntaxError, ValueError), warnings.catch_warnings(action="ignore"):
        for code in nested_codes(compile(content, "", "exec", dont_inherit=True)):
            compiled.setdefault(code.co_name, set()).add(instructions(code))
    return compiled
