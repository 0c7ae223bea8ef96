"""Run a cell or a program inside the sandbox, and word what went wrong in it."""

import ast
import linecache
import os
import re
import traceback
from typing import Any

from rpent_nb.sandbox.wire import MAX_TEXT, clip

_MAX_ERROR, _MAX_TRACEBACK = 1000, 4000
_FENCED = re.compile(r"\s*```\w*[ \t]*\n(.*?)\n?```\s*", re.DOTALL)
_ENTERED = "__run_was_called__"


def entry_point(module: ast.Module) -> ast.FunctionDef | None:
    """A program's `run(robo)`, if it defines one."""
    for node in reversed(module.body):
        if isinstance(node, ast.FunctionDef) and node.name == "run":
            names = [argument.arg for argument in (*node.args.posonlyargs, *node.args.args)]
            return node if names[:1] == ["robo"] else None
    return None


def evaluate(code: str, name: str, variables: dict[str, Any], *, is_program: bool) -> str | None:
    """Run code, and quote its last value.

    A program that defines `run(robo)` is taken as a module. Its value is that of `run`, which is
    called unless the program has done so itself.
    """
    code = fenced[1] if (fenced := _FENCED.fullmatch(code)) else code
    linecache.cache[name] = (
        len(code),
        None,
        [f"{line}\n" for line in re.split("\r\n?|\n", code)],
        name,
    )
    module, last = ast.parse(code, name), None
    if entry := entry_point(module) if is_program else None:
        variables["__name__"] = "policy"
        note = ast.parse(f"globals()[{_ENTERED!r}] = True").body[0]
        entry.body.insert(0, ast.increment_lineno(note, entry.lineno - 1))
    elif module.body and isinstance(tail := module.body[-1], ast.Expr):
        module.body.pop()
        last = compile(ast.Expression(tail.value), name, "eval")
    robo = variables.get("robo")
    exec(compile(module, name, "exec"), variables)
    if entry and _ENTERED not in variables:
        value = variables["run"](robo)
    else:
        value = eval(last, variables) if last else None
    return None if value is None else clip(repr(value), MAX_TEXT)


def explain(error: BaseException, message: str | None, workspace: str) -> dict[str, str]:
    """An `error` on one line, and a `traceback` with only the frames of the code itself."""
    top = traceback.TracebackException.from_exception(error)
    pending = [top]
    for one in pending:
        own = [
            f for f in one.stack if re.match(f"<(cell|program)|{re.escape(workspace)}/", f.filename)
        ]
        for frame in own:
            frame.filename = frame.filename.removeprefix(workspace + os.sep)
        one.stack = traceback.StackSummary.from_list(own)
        pending += filter(None, [one.__cause__, one.__context__, *(one.exceptions or ())])
    ending = list(top.format_exception_only())
    lines = list(top.format())
    if message or not top.exceptions:
        lines = lines[: -len(ending)] + ending[:-1] * isinstance(error, SyntaxError)
    kind, text = type(error).__name__, getattr(top, "msg", None) or str(top)
    message = message or (f"{kind}: {text}" if text else kind)
    return {"error": clip(message, _MAX_ERROR), "traceback": clip("".join(lines), _MAX_TRACEBACK)}
