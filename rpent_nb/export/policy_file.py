"""Read and extract policies: programs that define `run(robo)`. They are parsed here, never run."""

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
    """Return the code in a policy file.

    Raises:
        UsageError: If the file can't be read, is not Python, or does not define `run(robo)`.
    """
    name = files.relative_to_cwd(path)
    code = files.read_text(path, MAX_CODE_LENGTH, name)
    try:
        with warnings.catch_warnings(action="ignore"):
            module = ast.parse(code, path.name)
    except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
        raise UsageError(f"{name} is not valid Python: {format_error(error)}.") from None
    if entry_point(module) is None:
        raise UsageError(f"{name} must define run(robo), at its top level.")
    return code


def find_program(saved: RunReader) -> str:
    """Return the last policy in the latest run's replies, whether fenced, bare or in a call.

    Raises:
        UsageError: If there is none, or the reply was cut off at the token limit.
    """
    latest = [message for message in saved.transcript if message.run == saved.transcript[-1].run]
    replies = [
        message.text.replace("\r\n", "\n") for message in latest if message.role == "assistant"
    ]
    blocks = [textwrap.dedent(block[3]) for text in replies for block in _BLOCK.finditer(text)]
    blocks += [str((message.arguments or {}).get("code", "")) for message in latest]
    bare = [text for text in replies if "```" not in text]
    if saved.result.termination_reason != "max_tokens":
        for code in (*reversed(blocks), *bare):
            if _DEFINES_RUN.search(code):
                return f"{code.strip()}\n"
    raise UsageError("The reply held no whole program that defines run(robo).")
