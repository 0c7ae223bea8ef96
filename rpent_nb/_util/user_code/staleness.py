"""Tell whether code in memory is the code that its file holds now.

Python does not keep a module's source. So the source is noted the first time that a module is seen
to match it, and until then the module's functions and constants are compared with the file's.
"""

import ast
import collections
import contextlib
import dis
import functools
import inspect
import os
import sys
import warnings
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from importlib.machinery import SourceFileLoader
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

import psutil

from rpent_nb._util.user_code.sources import SourceFile, imported_module, parse

Namespace = Mapping[str, Any]
"""A module's globals. A function keeps them after its module has left `sys.modules`."""

_CLOCK_MARGIN_S = 2  # The start of a process, and a file's time, may be rounded to a second.
# Instructions that depend on a function's layout, or on the rest of its file.
_INCIDENTAL = frozenset({"NOP", "EXTENDED_ARG", "PUSH_NULL"})


@dataclass
class LoadedSource:
    """What a module was loaded from. It is the `loader_state` of the spec, which a reload renews.

    Attributes:
        content: The module's source.
        codes: The code of its functions, by qualified name. `%autoreload` swaps these in place.
        version: Its entry in `SourceSnapshot.versions`, if that is known.
    """

    content: bytes
    codes: dict[str, CodeType]
    version: str | None = None


def note_source(namespace: Namespace, content: bytes, version: str | None = None) -> None:
    """Record that a module has just been loaded from `content`."""
    namespace["__spec__"].loader_state = LoadedSource(content, _codes(namespace), version)


def loaded_source(namespace: Namespace) -> LoadedSource | None:
    """Return what `note_source` recorded, unless somebody has reloaded the module since."""
    noted = getattr(namespace.get("__spec__"), "loader_state", None)
    if not isinstance(noted, LoadedSource):
        return None
    codes = _codes(namespace)
    is_intact = all(codes.get(name, code) is code for name, code in noted.codes.items())
    return noted if is_intact else None


def module_matches(namespace: Namespace, content: bytes) -> bool:
    """Return whether a module holds the code of `content`. Comments and layout don't count."""
    if noted := loaded_source(namespace):
        return noted.content == content or ast.dump(parse(noted.content)) == ast.dump(
            parse(content)
        )
    if _may_have_changed(namespace):
        own = (f for f in functions_in(namespace) if f.__globals__ is namespace)
        if not all(function_matches(function, content) for function in own):
            return False
        constants = _constants(content).items()
        if any(repr(namespace.get(name)) != repr(value) for name, value in constants):
            return False
    note_source(namespace, content)
    return True


def function_matches(function: FunctionType, content: bytes) -> bool:
    """Return whether a function is one that `content`, its module's source, defines."""
    code, namespace = function.__code__, function.__globals__
    is_generated = code.co_filename != namespace.get("__file__")  # As a dataclass's methods are.
    if is_generated or not _may_have_changed(namespace):
        return True
    defaults = _literal_defaults(content).get(code.co_qualname, {})
    parameters = inspect.signature(function, follow_wrapped=False).parameters
    return instructions(code) in _compiled_functions(content) and all(
        name in parameters and repr(parameters[name].default) == repr(value)
        for name, value in defaults.items()
    )


def imports_match(namespace: Namespace, files: Mapping[str, SourceFile]) -> bool:
    """Return whether the modules, functions and constants that a module imported are up to date.

    Reloading a module leaves as they were the copies that others took with `from ... import`.

    Args:
        namespace: The importing module's globals.
        files: The sources of that module and of those that it imports, by name.
    """
    by_path = {file.path: file for file in files.values() if file.path}
    for function in functions_in(namespace):
        file = by_path.get(function.__code__.co_filename)
        is_imported = function.__globals__ is not namespace
        if file and is_imported and not function_matches(function, file.content):
            return False
    for module in [value for value in list(namespace.values()) if type(value) is ModuleType]:
        file = by_path.get(vars(module).get("__file__", ""))
        if file and not module_matches(vars(module), file.content):
            return False
    spec = namespace["__spec__"]
    for name, (source, original) in _copied_names(files[spec.name].content, spec.parent).items():
        file = files.get(source)
        if file and file.path and _written_since_start(file.path):
            value = _constants(file.content).get(original)
            if value is not None and repr(namespace.get(name)) != repr(value):
                return False
    return True


def renew_annotations(function: FunctionType) -> None:
    """Give a function the annotations in its file. `%autoreload` patches all of it but those."""
    namespace = function.__globals__
    if "IPython.extensions.autoreload" not in sys.modules or not _may_have_changed(namespace):
        return
    content = Path(namespace["__file__"]).read_bytes()
    for statement in parse(content).body:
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


def _codes(namespace: Namespace) -> dict[str, CodeType]:
    own = (function for function in functions_in(namespace) if function.__globals__ is namespace)
    return {function.__qualname__: function.__code__ for function in own}


def _may_have_changed(namespace: Namespace) -> bool:
    """Return whether a module's file may have been written since the import, and can be compared.

    Another loader, such as pytest's, may change the code that it loads.
    """
    is_plain = isinstance(namespace.get("__loader__"), SourceFileLoader)
    return is_plain and _written_since_start(namespace.get("__file__") or "")


def _written_since_start(path: str) -> bool:
    # A copy may keep the modification time, but it can't keep the change time.
    return os.path.isfile(path) and os.path.getctime(path) > _process_start() - _CLOCK_MARGIN_S


@functools.cache
def _process_start() -> float:
    return float(psutil.Process().create_time())


@functools.lru_cache(64)
def _compiled_functions(content: bytes) -> frozenset[str]:
    try:
        with warnings.catch_warnings(action="ignore"):
            module = compile(content, "", "exec", dont_inherit=True)
    except (SyntaxError, ValueError):
        return frozenset()
    return frozenset(map(instructions, nested_codes(module)))


def _literal(node: ast.expr | None) -> Any:
    """Return the value of a number, a string or a tuple of them, and None for anything else."""
    try:
        value = ast.literal_eval(node) if node else None
        hash(value)  # A list or a dict may be changed by the program itself.
    except (ValueError, TypeError):
        return None
    return value


def _names_bound_again(module: ast.Module) -> set[str]:
    """Return the names that are assigned more than once, deleted, or declared `global`."""
    counts = collections.Counter[str]()
    for node in ast.walk(module):
        if isinstance(node, ast.Name) and not isinstance(node.ctx, ast.Load):
            counts[node.id] += 1
        elif isinstance(node, ast.alias):
            counts[node.asname or node.name] += 1
        elif isinstance(node, ast.Global):
            counts.update(node.names * 2)
    return {name for name, count in counts.items() if count > 1}


@functools.lru_cache(64)
def _constants(content: bytes) -> dict[str, Any]:
    """Return the literals that a module assigns once and for all, by name."""
    module = parse(content)
    variables, constants = _names_bound_again(module), {}
    for statement in module.body:
        if isinstance(statement, ast.Assign | ast.AnnAssign):
            target = statement.targets[0] if isinstance(statement, ast.Assign) else statement.target
            value = _literal(statement.value)
            if isinstance(target, ast.Name) and target.id not in variables and value is not None:
                constants[target.id] = value
    return constants


@functools.lru_cache(64)
def _literal_defaults(content: bytes) -> dict[str, dict[str, Any]]:
    """Return the literal defaults of a module's top-level functions, by function and argument."""
    defaults = {}
    for statement in parse(content).body:
        if isinstance(statement, ast.FunctionDef | ast.AsyncFunctionDef):
            given = statement.args
            pairs = [
                *zip(reversed(given.args), reversed(given.defaults), strict=False),
                *zip(given.kwonlyargs, given.kw_defaults, strict=True),
            ]
            values = {argument.arg: _literal(default) for argument, default in pairs}
            defaults[statement.name] = {k: v for k, v in values.items() if v is not None}
    return defaults


@functools.lru_cache(1024)
def _copied_names(content: bytes, package: str) -> dict[str, tuple[str, str]]:
    """Return the module and the original name of each name that `from ... import` alone binds."""
    module = parse(content)
    variables = _names_bound_again(module)
    return {
        alias.asname or alias.name: (imported_module(statement, package), alias.name)
        for statement in module.body
        if isinstance(statement, ast.ImportFrom)
        for alias in statement.names
        if (alias.asname or alias.name) not in variables
    }
