"""Check and fill the `{{ name }}` placeholders of a user's prompt.

This is not Jinja: apart from its placeholders, a user's text stays text.
"""

import difflib
import re
import unicodedata
import warnings
from collections.abc import Mapping

from rpent_nb.config.spelling import INVISIBLE
from rpent_nb.errors import UsageError, short_repr, unknown_name_message

SLOTS = ("default", "instruction", "state", "guide", "api", "memory")
"""The placeholders that a user's prompt may hold, written as `{{ name }}`."""

_SPACE = rf"[\s{INVISIBLE}]*+"
_PLACEHOLDER = re.compile(rf"\{{\{{{_SPACE}([A-Za-z_][\w{INVISIBLE}]*+){_SPACE}\}}\}}")
# Words in double braces, as in {{ task.name }} and {{ state | upper }}, but not JSON or sums.
_WORDS_IN_BRACES = re.compile(r"\{\{[\s$.-]*+[^\W\d][^{}\n:]{0,80}\}\}")
# One word with the wrong braces: {state}, {{ state }, { { state } }, \{\{ state \}\}, {{ state.
_WORD_AT_BRACES = re.compile(
    r"\{[{\\%\s]{0,8}(?P<between>\w++)[\\%\s]{0,8}\}[}\\ ]{0,8}"
    r"|\{\{\s{0,8}(?P<opened>\w++)"
    r"|(?<![:=,] )(?<![\w:=,])(?P<closed>\w++)\s{0,8}\}\}"
)
_MIN_LIKENESS = 0.82  # For difflib: "defualt" and "instructions" are near enough, "stage" is not.


def check(text: str, where: str) -> None:
    """Refuse unknown placeholders, and warn of text that looks like a mistyped one.

    Such text may be meant, as in an example of code, so it is still sent.

    Args:
        text: A user's prompt.
        where: How messages begin, such as "In the system prompt".

    Raises:
        UsageError: If a placeholder's name is not in `SLOTS`.
    """
    for found in _PLACEHOLDER.finditer(text):
        if _name(found) not in SLOTS:
            raise UsageError(f"{where}: {unknown_name_message('placeholder', found[1], SLOTS)}")
    if lookalike := _find_lookalike(_PLACEHOLDER.sub("*", text)):
        warnings.warn(
            f"{where}: {short_repr(lookalike)} is no placeholder, so it is sent as it is. "
            f"A placeholder is {{{{ NAME }}}}, with one of: {', '.join(SLOTS)}.",
            stacklevel=2,
        )


def fill(text: str, values: Mapping[str, object]) -> str:
    """Return a checked prompt with each placeholder replaced by its value in `values`."""
    return _PLACEHOLDER.sub(lambda found: str(values[_name(found)]), text).strip()


def _name(placeholder: re.Match[str]) -> str:
    return _visible(placeholder[1]).lower()


def _visible(text: str) -> str:
    """Drop invisible characters, and replace full-width ones by their plain forms."""
    return re.sub(f"[{INVISIBLE}]", "", unicodedata.normalize("NFKC", text))


def _find_lookalike(text: str) -> str | None:
    """Return the first piece of a text that looks like a mistyped placeholder, or None."""
    text = _visible(text)
    if found := _WORDS_IN_BRACES.search(text):
        return found[0]
    for found in _WORD_AT_BRACES.finditer(text):
        word = found["between"] or found["opened"] or found["closed"]
        if difflib.get_close_matches(word[:40].lower(), SLOTS, 1, _MIN_LIKENESS):
            return found[0].strip()
    return None
