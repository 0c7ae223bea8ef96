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
        words = (term["quoted"] or term["plain"] or "").casefold().replace("_", " ").split()
        if words:
            pattern, is_wanted = _pattern(" ".join(words)), not term["minus"]
            found = [entry for entry in found if bool(pattern.search(entry._words)) == is_wanted]
    return found


def _pattern(text: str) -> re.Pattern[str]:
    """Return a pattern for text that begins a word, and does not follow "not"."""
    pattern = literal = re.escape(text)  # It comes first, which makes the search far quicker.
    if text[0].isascii() and text[0].isalnum():
        pattern += rf"(?<!\w{literal})(?<!\bnot {literal})"
    if re.fullmatch(r"(task|seed) \d+", text):
        pattern += r"(?!\d)"
    return re.compile(pattern)
