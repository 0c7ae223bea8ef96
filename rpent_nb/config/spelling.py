"""Read names and paths as people type them, or paste them from a paper or a web page."""

import os
import re
import unicodedata
from collections.abc import Iterable
from pathlib import Path

INVISIBLE = "\u00ad\u200b\u200c\u200d\u200e\u200f\u2060\ufeff"
"""Characters without width that come along with pasted text, and are not whitespace to Python."""
DASHES = "\u2010\u2011\u2012\u2013\u2014\u2015\u2212"
"""What typesetting makes of `-` and `--`."""
IN_A_FILE = re.compile(r"\.py(:\w+)?$")
"""Matches a reference to a file (`file.py` or `file.py:name`), but not a module's name."""

_SEPARATORS = re.compile(rf"[\s_\-{DASHES}{INVISIBLE}]+")
_QUOTE_PAIRS = ('""', "''", "\u201c\u201d", "\u2018\u2019")


def name_key(name: str) -> str:
    """Return what spellings of a name share: `LIBERO-Goal` and `libero_goal` give `liberogoal`."""
    return _SEPARATORS.sub("", unicodedata.normalize("NFKC", unquoted(name))).casefold()


def find_name(typed: str, names: Iterable[str]) -> str | None:
    """Return the name that was meant, whatever its letter case, spaces, dashes and underscores.

    Args:
        typed: What was given.
        names: The valid names.

    Returns:
        The name that is spelled most nearly so. None if none fits, or several fit equally.
    """
    names = list(names)
    if typed in names:
        return typed
    for key in (str.lower, name_key):
        wanted = key(typed)
        if matches := {name for name in names if key(name) == wanted}:
            return matches.pop() if len(matches) == 1 else None
    return None


def as_flag(name: str) -> str:
    """Return the command-line flag of a keyword: `max_turns` gives `--max-turns`."""
    return f"--{name.replace('_', '-')}"


def unquoted(text: str) -> str:
    """Return a text without the spaces and the pair of quotes, straight or curly, around it."""
    text = text.strip().strip(INVISIBLE)
    is_quoted = len(text) > 2 and text[0] + text[-1] in _QUOTE_PAIRS
    return text[1:-1] if is_quoted and text[0] not in text[1:-1] else text


def typed_path(given: str | os.PathLike[str], folder: Path = Path()) -> Path:
    """Return the path that was meant, with `~` expanded.

    Spaces and quotes around a string are dropped, unless a file really has that name.

    Args:
        given: The path as it was typed.
        folder: Where a relative path starts from.
    """
    literal = folder / os.path.expanduser(given)
    if not isinstance(given, str) or unquoted(given) == given or os.path.lexists(literal):
        return literal
    return folder / os.path.expanduser(unquoted(given))


def split_references(text: str, folder: Path = Path()) -> list[str]:
    """Split a comma-separated list of modules and Python files, whose paths may hold commas too.

    `a, b/tools.py` is one file if that file exists, and otherwise the module `a` and a file.

    Args:
        text: References such as `module`, `module:name`, `file.py` and `file.py:name`.
        folder: Where relative paths start from.
    """
    references: list[str] = []
    pending: list[str] = []  # The pieces since the last file: modules, or the start of a path.
    for piece in unquoted(text).split(","):
        pending.append(piece)
        if IN_A_FILE.search(piece.strip().rstrip("/'\"\u201d\u2019")):
            start = _start_of_path(pending, folder)
            references += [*pending[:start], ",".join(pending[start:])]
            pending = []
    cleaned = (unquoted(reference).rstrip("/") for reference in (*references, *pending))
    return [reference for reference in cleaned if reference]


def _start_of_path(pieces: list[str], folder: Path) -> int:
    """Return the index of the piece that begins the path which the last piece ends."""
    for start, piece in enumerate(pieces[:-1]):
        file = IN_A_FILE.sub(".py", unquoted(",".join(pieces[start:])).rstrip("/"))
        # No module has a slash in its name, so such a path stays whole even if it is missing.
        if "/" in piece or os.path.isfile(typed_path(file, folder)):
            return start
    return len(pieces) - 1
