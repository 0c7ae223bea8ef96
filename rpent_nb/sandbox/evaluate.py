"""Run a cell or a program inside the sandbox, and format its errors."""

import ast
import linecache
import re
import traceback
from collections.abc import Mapping
from typing import Any

from rpent_nb.sandbox.wire import MAX_TEXT, clip

_MAX_ERROR_CHARS = 1000
_MAX_TRACEBACK_CHARS = 4000
_FENCED = re.compile(r"\s*```\w*[ \t]*\n(.*?)\n?```\s*", re.DOTALL)
_ENTERED = "__run_was_called__"


def entry_point(module: ast.Module) -> ast.FunctionDef | None:
    """Return a program's top-level definition of `run(robo)`, or None if it has none."""
    for node in reversed(module.body):
        if isinstance(node, ast.FunctionDef) and node.name == "run":
            names = [argument.arg for argument in (*node.args.posonlyargs, *node.args.args)]
            return node if names[:1] == ["robo"] else None
    return None


def evaluate(code: str, name: str, variables: dict[str, Any], *, is_program: bool) -> str | None:
    """Run code, and return the `repr` of its last expression, or None if it has no value.

    A program that defines `run(robo)` is treated as a module. Its value is that of `run`, which is
    called unless the program has called it already.

    Args:
        code: The source. A Markdown fence around it is removed.
        name: The file name for tracebacks.
        variables: The globals to run in.
        is_program: Whether it is a whole program, as opposed to a cell.
    """
    code = fenced[1] if (fenced := _FENCED.fullmatch(code)) else code
    # Lets tracebacks quote the source lines.
    linecache.cache[name] = (
        len(code),
        None,
        [f"{line}\n" for line in re.split("\r\n?|\n", code)],
        name,
    )
    module, last_expression = ast.parse(code, name), None
    entry = entry_point(module) if is_program else None
    if entry:
        variables["__name__"] = "policy"
        # Make `run` set a flag when it is entered, so that it is not called twice.
        set_flag = ast.parse(f"globals()[{_ENTERED!r}] = True").body[0]
        entry.body.insert(0, ast.increment_lineno(set_flag, entry.lineno - 1))
    elif module.body and isinstance(tail := module.body[-1], ast.Expr):
        module.body.pop()
        last_expression = compile(ast.Expression(tail.value), name, "eval")
    robo = variables.get("robo")
    exec(compile(module, name, "exec"), variables)
    if entry and _ENTERED not in variables:
        value = variables["run"](robo)
    else:
        value = eval(last_expression, variables) if last_expression else None
    return None if value is None else clip(repr(value), MAX_TEXT)


def explain(
    error: BaseException, message: str | None, folders: Mapping[str, str]
) -> dict[str, str]:
    """Return an exception's `error` message, and a `traceback` with only the code's own frames.

    Args:
        error: The exception.
        message: Replaces the exception's own message, if given.
        folders: Frames of files in these folders count as the code's own. Each ends in a slash,
            and has the text that stands for it in the traceback.
    """
    top = traceback.TracebackException.from_exception(error)
    pending, own_names = [top], ("<cell", "<program", *folders)
    for exception in pending:
        own_frames = [f for f in exception.stack if f.filename.startswith(own_names)]
        for frame in own_frames:
            for folder, short in folders.items():
                frame.filename = frame.filename.replace(folder, short, 1)
        exception.stack = traceback.StackSummary.from_list(own_frames)
        pending += filter(
            None, [exception.__cause__, exception.__context__, *(exception.exceptions or ())]
        )
    ending = list(top.format_exception_only())
    lines = list(top.format())
    if message or not top.exceptions:
        lines = lines[: -len(ending)]  # The message is reported separately.
        if isinstance(error, SyntaxError):
            lines += ending[:-1]  # Keep the quoted line and its caret.
    kind, text = type(error).__name__, getattr(top, "msg", None) or str(top)
    message = message or (f"{kind}: {text}" if text else kind)
    return {
        "error": clip(message, _MAX_ERROR_CHARS),
        "traceback": clip("".join(lines), _MAX_TRACEBACK_CHARS),
    }
