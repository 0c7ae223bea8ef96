"""Split a magic's line into words, drop its comment, and expand its variables.

IPython expands variables before splitting, so a quote or a space in a value would change the
command. Here each value is set aside behind a placeholder until the line has been split.
"""

import functools
import itertools
import re
import shlex
from collections.abc import Mapping
from typing import Any

from rpent_nb.config.spelling import INVISIBLE, unquoted
from rpent_nb.config.types import flattened
from rpent_nb.errors import UsageError, format_error
from rpent_nb.sweeps.settings import MAX_EPISODES

_NAME = r"[^\W\d]\w*(?:\.[^\W\d]\w*)*"
_VARIABLE = re.compile(
    rf"\$\$|\$(?P<plain>{_NAME})|\$\{{(?P<braced>{_NAME})\}}"
    r"|(?<!\{)\{(?P<code>[^\W\d][^{}]*)\}(?!\})"
)
# Curly quotes count only around a whole value, because the closing one is an apostrophe too.
_CURLY = r"(?<![^\s=])(?:\u201c[^\u201d]*\u201d|\u2018.*?\u2019)(?![^\s,])"
_QUOTED = rf"""'[^']*'|"(?:\\.|[^"\\])*"|{_CURLY}"""
# Between two characters that are not ASCII, one may be meant, as in Persian or an emoji.
_STRAY_INVISIBLE = rf"(?<![^\0-\x7f])[{INVISIBLE}]+|[{INVISIBLE}]+(?![^\0-\x7f])"
# The pieces of a line that need more than splitting at spaces. The first one to begin wins.
_TOKEN = re.compile(
    rf"(?P<escaped>\\.)|(?P<quoted>{_QUOTED})|{_VARIABLE.pattern}"
    rf"|(?P<comment>(?<!\S)(?<!\\\s)#.*)|(?P<space>\s)|(?P<invisible>{_STRAY_INVISIBLE})"
)
_SINGLE_QUOTES = "'\u2018"
_PLACEHOLDER = re.compile("\0(\\d+)\0")
_FREE_TEXT = re.compile(
    r"\s*(say|reject)((?:\s+--session[\s=]+\S+)?+)\s+(?!(?:-h|--help)\s*(?:#.*)?$|#\s|#$)(\S.*)"
)
# A comment can follow free text only if the text has a clear end: it is quoted, or one variable.
_TEXT_AND_COMMENT = re.compile(rf"(?P<text>{_QUOTED}|{_VARIABLE.pattern})\s+#(?:\s.*)?")


def split(line: str, variables: Mapping[str, Any]) -> list[str]:
    """Split a line into words as a shell does, and expand variables outside single quotes.

    The forms are `$name`, `${name}` and `{expression}`. A value stays one word, unless it stands
    alone and is a collection, or a string that begins with a flag or a command. A word that begins
    with `#` begins a comment. The text after `say` or `reject` is one word, and needs no quotes.
    Curly quotes and no-break spaces count as plain ones.

    Args:
        line: The text after the magic's name.
        variables: The notebook's variables.

    Raises:
        UsageError: If a quote is not closed, or a `$` variable can't be evaluated or is too long.
    """
    line = line.replace("\0", "")
    if found := _FREE_TEXT.fullmatch(line):
        return [found[1], *split(found[2], variables), "--", _free_text(found[3], variables)]
    values: list[Any] = []

    def to_placeholder(match: re.Match[str], *, quoted: bool = False) -> str:
        value = _evaluate(match, variables)
        values.append(_Quoted(value) if quoted else value)
        return f"\0{len(values) - 1}\0"

    def to_shell_text(match: re.Match[str]) -> str:
        text = match[0]
        if match["comment"] or match["invisible"]:
            return ""
        if match["space"]:
            return " "
        if match["escaped"]:
            return text
        if not match["quoted"]:
            return to_placeholder(match)
        if text[0] not in _SINGLE_QUOTES:
            text = _VARIABLE.sub(functools.partial(to_placeholder, quoted=True), text)
        return text if text[0] in "'\"" else shlex.quote(text[1:-1])

    words: list[str] = []
    for word in _shell_split(_TOKEN.sub(to_shell_text, line)):
        value = values[int(alone[1])] if (alone := _PLACEHOLDER.fullmatch(word)) else None
        if isinstance(value, list | tuple | set | frozenset | range) or hasattr(value, "tolist"):
            words += _words_of(value)
        elif type(value) is str and (not words or re.match(r"\s*--[a-z]", value)):
            words += _shell_split(value)
        else:
            words.append(_PLACEHOLDER.sub(lambda match: str(values[int(match[1])]), word))
    return words


class _Quoted(str):
    """A value that stood in double quotes, and so is never split."""


def _free_text(typed: str, variables: Mapping[str, Any]) -> str:
    """Return the message of `say` or `reject`, without any quotes around it or comment after it."""
    typed = typed.strip()
    if commented := _TEXT_AND_COMMENT.fullmatch(typed):
        typed = commented["text"]
    text = "" if typed in ('""', "''") else unquoted(typed)
    if text != typed and typed[0] in _SINGLE_QUOTES:
        return text
    return _VARIABLE.sub(lambda match: str(_evaluate(match, variables)), text)


def _words_of(collection: Any) -> list[str]:
    """Return a word for each item of a list, range, array or other collection."""
    items = list(itertools.islice(flattened(collection, lambda text: [text]), MAX_EPISODES + 1))
    if len(items) > MAX_EPISODES:
        raise UsageError(f"A variable has more than {MAX_EPISODES:,} items.")
    return [str(item) for item in items]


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
