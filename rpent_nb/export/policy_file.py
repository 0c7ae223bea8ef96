"""A policy: a program that defines `run(robo)`. Outside the sandbox it is parsed, never run."""

import ast
import re
import textwrap
import warnings
from pathlib import Path

from rpent_nb._util import files
from rpent_nb.code_mode.tools import MAX_CODE_LENGTH
from rpent_nb.errors import UsageError, format_error
from rpent_nb.record.reader import RunReader
from rpent_nb.sandbox.evaluate import entry_point

_BLOCK = re.compile(r"^([ \t]*)(`{3,}|~{3,})[^\n`]*\n(.*?)^\1\2", re.DOTALL | re.MULTILINE)
_DEFINES_RUN = re.compile(r"^def run\(", re.MULTILINE)


def read_policy(path: Path) -> str:
    """A file's code. Raises `UsageError` unless it is a policy."""
    code, name = (
        files.read_text(path, MAX_CODE_LENGTH, files.relative_to_cwd(path)),
        files.relative_to_cwd(path),
    )
    try:
        with warnings.catch_warnings(action="ignore"):
            module = ast.parse(code, path.name)
    except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
        raise UsageError(f"{name} is not valid Python: {format_error(error)}.") from None
    if entry_point(module) is None:
        raise UsageError(f"{name} must define run(robo), at its top level.")
    return code


def find_program(saved: RunReader) -> str:
    """The last program in the latest run's reply, whether it is fenced, bare or in a call."""
    latest = [one for one in saved.transcript if one.run == saved.transcript[-1].run]
    said = [one.text.replace("\r\n", "\n") for one in latest if one.role == "assistant"]
    blocks = [textwrap.dedent(block[3]) for text in said for block in _BLOCK.finditer(text)]
    blocks += [str((one.arguments or {}).get("code", "")) for one in latest]
    bare = [text for text in said if "```" not in text]
    if saved.result.termination_reason != "max_tokens":
        for code in (*reversed(blocks), *bare):
            if _DEFINES_RUN.search(code):
                return f"{code.strip()}\n"
    raise UsageError("The reply held no whole program that defines run(robo).")
