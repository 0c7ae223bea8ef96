"""What the text of one Python file imports and defines. Nothing is run."""

import ast
import collections
import contextlib
import functools
import importlib.util
import warnings
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

from rpent_nb._util.disk_cache import content_hash

_FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef)
_NEVER_TRUE_ON_IMPORT = ("__name__ == '__main__'", "TYPE_CHECKING", "typing.TYPE_CHECKING")


@dataclass(frozen=True)
class Outline:
    """What a module's source says about it. Dotted names begin with a top-level module.

    Attributes:
        imported: The dotted name of all that it imports, inside functions too.
        copied: Those that `from ... import` takes while the module is imported, by their name here.
        evaluated: The dotted names that it uses while it is imported, as in `N = lab.size * 2`.
        defined: The names of its top-level functions and classes.
        constants: The numbers, strings and tuples that it assigns once and for all, by name.
        defaults: Its top-level functions' defaults of those types, by function and argument.
    """

    imported: frozenset[str]
    copied: dict[str, str]
    evaluated: frozenset[str]
    defined: frozenset[str]
    constants: dict[str, Any]
    defaults: dict[str, dict[str, Any]]


@functools.lru_cache(4)
def parse(content: bytes) -> ast.Module:
    """Parse source code. Invalid code counts as empty: importing it reports the error."""
    with contextlib.suppress(SyntaxError, ValueError), warnings.catch_warnings(action="ignore"):
        return ast.parse(content)
    return ast.Module([], [])


@functools.lru_cache(4096)
def fingerprint(content: bytes) -> str:
    """Return a hash of source code, in which comments and layout don't count."""
    try:
        with warnings.catch_warnings(action="ignore"):
            return content_hash(ascii(ast.unparse(ast.parse(content))))
    except (SyntaxError, ValueError, RecursionError):
        return content_hash(content)


def is_same_code(one: bytes, other: bytes) -> bool:
    """Return whether two sources differ in nothing but comments and layout."""
    return one == other or fingerprint(one) == fingerprint(other)


@functools.lru_cache(4096)
def outline(content: bytes, package: str) -> Outline:
    """Outline a module's source. `package` is where its relative imports start."""
    body = parse(content).body
    everything = list(_walk(body, into_functions=True))
    definitions = {one.name: one for one in body if isinstance(one, (*_FUNCTIONS, ast.ClassDef))}
    variables = _names_bound_again(everything)
    imports = list(_imports(everything, package))
    on_import = list(_walk(body, into_functions=False))
    from_imports = (node for node in on_import if isinstance(node, ast.ImportFrom))
    return Outline(
        imported=frozenset(dotted for _, _, dotted in imports),
        copied={name: dotted for name, _, dotted in _imports(from_imports, package)},
        evaluated=frozenset(
            meaning + used.removeprefix(name)
            for used in _names_used(on_import, definitions)
            for name, meaning, _ in imports
            if used.partition(".")[0] == name
        ),
        defined=frozenset(definitions.keys() - variables),
        constants={name: value for name, value in _literals(body) if name not in variables},
        defaults={
            name: _literal_defaults(one.args)
            for name, one in definitions.items()
            if isinstance(one, _FUNCTIONS)
        },
    )


def _walk(nodes: Iterable[ast.AST], *, into_functions: bool) -> Iterator[ast.AST]:
    """Yield nodes and all that they contain, but for a script's main block."""
    unvisited = list(nodes)
    while unvisited:
        yield (node := unvisited.pop())
        if isinstance(node, ast.If) and ast.unparse(node.test) in _NEVER_TRUE_ON_IMPORT:
            unvisited += node.orelse
        elif isinstance(node, _FUNCTIONS) and not into_functions:
            unvisited += [node.args, *node.decorator_list]
        else:
            unvisited += ast.iter_child_nodes(node)


def _imports(nodes: Iterable[ast.AST], package: str) -> Iterator[tuple[str, str, str]]:
    """Yield the name that each import binds, what that name means, and what is imported."""
    for node in nodes:
        if isinstance(node, ast.Import):
            for alias in node.names:
                top = alias.name.partition(".")[0]
                yield alias.asname or top, alias.name if alias.asname else top, alias.name
        elif isinstance(node, ast.ImportFrom):
            with contextlib.suppress(ImportError):  # A relative import that is out of reach.
                module = importlib.util.resolve_name(
                    "." * node.level + (node.module or ""), package
                )
                for alias in node.names:
                    dotted = f"{module}.{alias.name}"
                    yield (
                        dotted if alias.name == "*" else alias.asname or alias.name,
                        dotted,
                        dotted,
                    )


def _names_used(nodes: list[ast.AST], definitions: dict[str, Any]) -> set[str]:
    """Return the dotted names that some code reads, and that the definitions which it names do."""
    nodes, unnamed = list(nodes), dict(definitions)
    for node in nodes:  # The list grows.
        if isinstance(node, ast.Name) and node.id in unnamed:
            nodes += _walk([unnamed.pop(node.id)], into_functions=True)
    prefixes = {node.value for node in nodes if isinstance(node, ast.Attribute)}
    whole = (node for node in nodes if node not in prefixes)
    return {ast.unparse(node) for node in whole if isinstance(node, ast.Name | ast.Attribute)}


def _literal(node: ast.expr | None) -> Any:
    """Return the value of a number, a string or a tuple of them, and None for anything else."""
    try:
        value = ast.literal_eval(node) if node else None
        hash(value)  # A list or a dict may be changed by the program itself.
    except (ValueError, TypeError):
        return None
    return value


def _literals(body: list[ast.stmt]) -> Iterator[tuple[str, Any]]:
    for statement in body:
        if isinstance(statement, ast.Assign | ast.AnnAssign):
            target = statement.targets[0] if isinstance(statement, ast.Assign) else statement.target
            if isinstance(target, ast.Name) and (value := _literal(statement.value)) is not None:
                yield target.id, value


def _literal_defaults(given: ast.arguments) -> dict[str, Any]:
    pairs = [
        *zip(reversed(given.args), reversed(given.defaults), strict=False),
        *zip(given.kwonlyargs, given.kw_defaults, strict=True),
    ]
    values = {argument.arg: _literal(default) for argument, default in pairs}
    return {name: value for name, value in values.items() if value is not None}


def _names_bound_again(nodes: Iterable[ast.AST]) -> set[str]:
    """Return the names that are assigned more than once, deleted, or declared `global`."""
    counts = collections.Counter[str]()
    for node in nodes:
        if isinstance(node, ast.Name) and not isinstance(node.ctx, ast.Load):
            counts[node.id] += 2 if isinstance(node.ctx, ast.Del) else 1
        elif isinstance(node, ast.alias):
            counts[node.asname or node.name] += 1
        elif isinstance(node, ast.Global):
            counts.update(node.names * 2)
    return {name for name, count in counts.items() if count > 1}
