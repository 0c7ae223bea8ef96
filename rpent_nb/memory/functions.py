"""The functions that a solved attempt's cells defined, as modules that later cells can import.

Code is only parsed here. It runs nowhere but in the sandbox.
"""

import ast
import builtins
import contextlib
import re
import symtable
import sys
import warnings
from collections.abc import Iterable, Iterator
from pathlib import Path

from rpent_nb._util import files
from rpent_nb._util.sanitize import printable
from rpent_nb.errors import UsageError, format_error
from rpent_nb.memory.folder import FUNCTIONS, MAX_NOTE_BYTES, extended, write_file
from rpent_nb.memory.sources import LessonSource

_INIT = f"{FUNCTIONS}/__init__.py"
_LIBRARIES = {*sys.stdlib_module_names, "numpy", "memory"} - {"__future__"}
_ALWAYS_DEFINED = {*dir(builtins), "robo", "np", "math", "ToolError"}
_PURE_NAMES = {"np", "math", "dict", "list", "tuple", "set", "range", "float", "int"}
_EXPORT = re.compile(r"^from memory\.(\w+) import (.+)$", re.MULTILINE)
_MAX_BYTES = 10 * MAX_NOTE_BYTES


def reusable_code(cells: Iterable[str]) -> str:
    """Return the cells' top-level functions, with the imports and constants that they need.

    The last definition of a name counts. A function is left out if it needs a variable that may
    hold a measurement of the episode, or a module of the workspace.

    Returns:
        A module's source, or "" if there is no such function.
    """
    statements: dict[str, tuple[ast.stmt, str]] = {}
    for cell in cells:
        with contextlib.suppress(UsageError):
            for node in parse(cell, "The cell").body:
                for name in _bound_names(node):
                    statements.pop(name, None)  # So that the order is that of the last bindings.
                    statements[name] = node, _source_of(node, cell)
    kept = {name: one for name, one in statements.items() if _stands_alone(one[0])}
    needs = {name: _global_names(text) - {name} for name, (_, text) in kept.items()}
    known = _ALWAYS_DEFINED - (statements.keys() - kept.keys())
    while broken := [name for name in kept if needs[name] - known - kept.keys()]:
        kept = {name: one for name, one in kept.items() if name not in broken}
    wanted = [name for name, (node, _) in kept.items() if isinstance(node, ast.FunctionDef)]
    for name in wanted:  # The list grows.
        wanted += [other for other in needs[name] if other in kept and other not in wanted]
    # Imports and constants go first, since a function's defaults may use them.
    ordered = sorted((kept[name] for name in kept if name in wanted), key=lambda one: _rank(one[0]))
    return "\n\n\n".join(dict.fromkeys(text for _, text in ordered))


def publish(folder: Path, code: str, source: LessonSource) -> list[str]:
    """Add a module of functions to a memory, unless it has the same code. Return their names.

    `from memory import NAME` then gives the newest function of that name. The caller holds the
    memory's lock.
    """
    task = re.sub(r"\W", "_", f"{source.suite}_t{source.task}", flags=re.ASCII)
    module = f"{'_' * task[0].isdigit()}{task}_{files.digest(code)[:8]}"
    names = [node.name for node in _functions(parse(code, "The draft's code"))]
    if not (folder / FUNCTIONS / f"{module}.py").exists():
        origin = printable(f"# From {source.run} ({source.description}).")
        write_file(folder, f"{FUNCTIONS}/{module}.py", f"{origin}\n\n{code}\n")
    exports = _read(folder, _INIT)
    if (line := f"from memory.{module} import {', '.join(names)}\n") not in exports:
        write_file(folder, _INIT, extended(exports, line))
    return names


def describe(folder: Path) -> list[str]:
    """Return the signature, file and summary of each function in `memory`, newest first."""
    found: dict[str, str] = {}
    with contextlib.suppress(UsageError):  # `validate` reports a damaged file.
        for module, names in reversed(_EXPORT.findall(_read(folder, _INIT))):
            path = f"{FUNCTIONS}/{module}.py"
            for node in _functions(parse(_read(folder, path), path)):
                if node.name in names.split(", "):
                    summary = (ast.get_docstring(node) or "").partition("\n")[0]
                    line = f"`{node.name}({ast.unparse(node.args)})` in `memory/{path}`. {summary}"
                    found.setdefault(node.name, printable(line).strip())
    return list(found.values())


def parse(code: str, name: str) -> ast.Module:
    """Parse Python, or raise a `UsageError` that calls it `name`."""
    try:
        with warnings.catch_warnings(action="ignore"):
            return ast.parse(code)
    except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
        raise UsageError(f"{name} is not valid Python: {format_error(error)}.") from None


def _read(folder: Path, relative: str) -> str:
    path = folder / relative
    return files.read_text(path, _MAX_BYTES) if path.exists() else ""


def _functions(module: ast.Module) -> Iterator[ast.FunctionDef]:
    return (node for node in module.body if isinstance(node, ast.FunctionDef))


def _source_of(node: ast.stmt, cell: str) -> str:
    """Return a statement's code. A definition keeps its comments."""
    if not isinstance(node, ast.FunctionDef | ast.ClassDef):
        return ast.unparse(node)
    first = min(part.lineno for part in (node, *node.decorator_list))
    return "\n".join(files.normalize_newlines(cell).split("\n")[first - 1 : node.end_lineno])


def _bound_names(node: ast.stmt) -> list[str]:
    """Return the global names that a top-level statement sets or, as in `pose[2] = 0`, changes."""
    if isinstance(node, ast.FunctionDef | ast.ClassDef):
        return [node.name]
    if isinstance(node, ast.Import | ast.ImportFrom):
        return [(alias.asname or alias.name).partition(".")[0] for alias in node.names]
    stored = (p for p in ast.walk(node) if isinstance(getattr(p, "ctx", None), ast.Store))
    targets = (part.value if isinstance(part, ast.Subscript) else part for part in stored)
    return [target.id for target in targets if isinstance(target, ast.Name)]


def _stands_alone(node: ast.stmt) -> bool:
    """Return whether a statement does the same in any episode, and moves nothing when it runs."""
    if isinstance(node, ast.Import):
        return all(alias.name.partition(".")[0] in _LIBRARIES for alias in node.names)
    if isinstance(node, ast.ImportFrom):
        return (node.module or "").partition(".")[0] in _LIBRARIES and not node.level
    if isinstance(node, ast.FunctionDef):
        at_import = [*node.args.defaults, *filter(None, node.args.kw_defaults)]
    elif isinstance(node, ast.ClassDef):
        at_import = [line.value for line in node.body if isinstance(line, ast.Assign)]
    elif isinstance(node, ast.Assign | ast.AnnAssign) and node.value:
        if any(isinstance(part, ast.Subscript) for part in getattr(node, "targets", ())):
            return False
        at_import = [node.value]
    else:
        return False
    parts = [part for value in at_import for part in ast.walk(value)]
    called = (part.func for part in parts if isinstance(part, ast.Call))
    roots = {ast.unparse(function).partition(".")[0] for function in called}
    uses_robot = any(isinstance(part, ast.Name) and part.id == "robo" for part in parts)
    return roots <= _PURE_NAMES and not (uses_robot and not isinstance(node, ast.FunctionDef))


def _global_names(code: str) -> set[str]:
    """Return the global names that a statement reads, at any depth."""
    with warnings.catch_warnings(action="ignore"):
        tables = [symtable.symtable(code, "<cell>", "exec")]
    for table in tables:  # The list grows.
        tables += table.get_children()
    symbols = (symbol for table in tables for symbol in table.get_symbols())
    return {
        symbol.get_name() for symbol in symbols if symbol.is_global() and symbol.is_referenced()
    }


def _rank(node: ast.stmt) -> int:
    if isinstance(node, ast.Import | ast.ImportFrom):
        return 0
    return 2 if isinstance(node, ast.FunctionDef | ast.ClassDef) else 1
