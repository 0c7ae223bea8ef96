"""Split a magic's line into words, and expand its variables.

IPython expands variables before splitting, so a quote or a space in a value would change the
command. Here each value is set aside behind a placeholder until the line has been split.
"""

import functools
import re
import shlex
from collections.abc import Mapping
from typing import Any

from rpent_nb.errors import UsageError, format_error

_NAME = r"[^\W\d]\w*(?:\.[^\W\d]\w*)*"
_VARIABLE = re.compile(
    rf"\$\$|\$(?P<plain>{_NAME})|\$\{{(?P<braced>{_NAME})\}}"
    r"|(?<!\{)\{(?P<code>[^\W\d][^{}]*)\}(?!\})"
)
# An escaped character, a quoted string or a variable.
_TOKEN = re.compile(rf"""\\.|'[^']*'|"(?:\\.|[^"\\])*"|{_VARIABLE.pattern}""")
_PLACEHOLDER = re.compile("\0(\\d+)\0")
_FREE_TEXT = re.compile(
    r"\s*(say|reject)((?:\s+--session[\s=]+\S+)?)\s+(?!(?:-h|--help)\s*$)(\S.*)"
)


def split(line: str, variables: Mapping[str, Any]) -> list[str]:
    """Split a line into words as a shell does, and expand variables outside single quotes.

    The forms are `$name`, `${name}` and `{expression}`. A value stays one word, unless it stands
    alone and is a list, or a string that begins with a flag or a command. The text after `say` or
    `reject` is one word, and needs no quotes.

    Args:
        line: The text after the magic's name.
        variables: The notebook's variables.

    Raises:
        UsageError: If a quote is not closed, or a `$` variable can't be evaluated.
    """
    line = line.replace("\0", "")
    if found := _FREE_TEXT.fullmatch(line):
        text = re.sub(r"""^(['"])((?:(?!\1).)*)\1$""", r"\2", found[3].strip())
        if found[3].strip() != f"'{text}'":
            text = _VARIABLE.sub(lambda match: str(_evaluate(match, variables)), text)
        return [found[1], *split(found[2], variables), "--", text]
    values: list[Any] = []

    def to_placeholder(match: re.Match[str], *, quoted: bool = False) -> str:
        if match[0][0] in "\\'":
            return match[0]
        if match[0][0] == '"':
            return _VARIABLE.sub(functools.partial(to_placeholder, quoted=True), match[0])
        value = _evaluate(match, variables)
        values.append(_Quoted(value) if quoted else value)
        return f"\0{len(values) - 1}\0"

    words: list[str] = []
    for word in _shell_split(_TOKEN.sub(to_placeholder, line)):
        value = values[int(alone[1])] if (alone := _PLACEHOLDER.fullmatch(word)) else None
        if isinstance(value, list | tuple):
            words += map(str, value)
        elif type(value) is str and (not words or re.match(r"\s*--[a-z]", value)):
            words += _shell_split(value)
        else:
            words.append(_PLACEHOLDER.sub(lambda match: str(values[int(match[1])]), word))
    return words


class _Quoted(str):
    """A value that stood in double quotes, and so is never split."""


def _shell_split(text: str) -> list[str]:
    try:
        return shlex.split(text)
    except ValueError as error:
        raise UsageError(f"{error}.") from None


def _evaluate(match: re.Match[str], variables: Mapping[str, Any]) -> Any:
    code = match["plain"] or match["braced"] or match["code"]
    if code is None:
        return "$"
    try:
        return eval(code, {}, variables)  # The notebook's own code, as IPython would run it.
    except Exception as error:
        if match["code"]:  # Braces may be plain text.
            return match[0]
        raise UsageError(f"Can't expand {match[0]}: {format_error(error)}. $$ gives a $.") from None
