"""Match the entries of a list of runs against what a person has typed."""

import re
from collections.abc import Iterable

from rpent_nb.run_list.entry import ListedRun

_TERM = re.compile(
    r'(?P<minus>-(?=\S))?(?:"(?P<quoted>[^"]*)"?|(?P<plain>(?:task|seed)\s+\d+\b|not\s+\S+|\S+))',
    re.IGNORECASE,
)


def matching(entries: Iterable[ListedRun], query: str) -> list[ListedRun]:
    """Return the entries that meet every term of a query. `RunList.search` has the rules."""
    found = list(entries)
    for term in _TERM.finditer(query):
        if text := (term["quoted"] or term["plain"] or "").strip():
            pattern, is_wanted = _pattern(text), not term["minus"]
            found = [entry for entry in found if bool(pattern.search(entry._words)) == is_wanted]
    return found


def _pattern(text: str) -> re.Pattern[str]:
    """Return a pattern for text at the start of a word, with `_` and a space alike."""
    body = "[ _]".join(map(re.escape, re.split(r"[\s_]", " ".join(text.split()))))
    start = r"(?<![^\W_])(?<!\bnot )" if text[0].isascii() and text[0].isalnum() else ""
    end = r"(?!\d)" if re.fullmatch(r"(?i:task|seed)\s+\d+", text) else ""
    return re.compile(f"{start}{body}{end}", re.IGNORECASE)
