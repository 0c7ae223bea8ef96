"""Fit a robot's Markdown guide to a run, so that it never speaks of a tool that the model lacks.

A guide is a series of passages: paragraphs, list items, table rows and fenced code. A passage is
left out if it names a missing tool, as `name`, `name(...)` or `robo.name`. One that is about a tool
without naming it says so in a comment, `<!-- needs grasp place -->`, and stays if any of those
tools is offered. On a heading, that comment covers the whole section.
"""

import re
from collections.abc import Iterator, Set

GUIDES = "guides"
"""The folder in which a planner finds the guides."""
GUIDES_COPY = ".rpent-guides"
"""The folder of a run directory that has the guides which its latest run was given."""

_NEEDS = re.compile(r"\s*<!--\s*needs\s([\w\s]+)-->")
_NAMED = re.compile(r"`(\w+)[`(]|\brobo\.(\w+)")
_HEADING = re.compile(r"(#+) ")
_STARTS_PASSAGE = re.compile(r"[-*+] |\d+[.)] |\||#+ |```")
_BULLET_ON_SUCCESS = "- `success`"


def fit_guide(text: str, missing_tools: Set[str], *, hide_success: bool = False) -> str:
    """Return a guide without its passages on missing tools, or the headings that this leaves empty.

    Args:
        text: The guide, in Markdown.
        missing_tools: The names of the tools that the model is not offered.
        hide_success: Also leave out each list item that begins with `success`.
    """
    passages = list(_passages(text))
    kept: list[str] = []
    index = 0
    while index < len(passages):
        passage = passages[index]
        is_hidden = hide_success and passage.startswith(_BULLET_ON_SUCCESS)
        if level := _heading_level(passage):
            end = _section_end(passages, index + 1, level)
            body = "".join(passages[index + 1 : end])
            fitted = fit_guide(body, missing_tools, hide_success=hide_success)
            if _applies(passage, missing_tools) and (fitted.strip() or not body.strip()):
                kept.append(_NEEDS.sub("", passage) + fitted)
            index = end
            continue
        is_extra_blank = not passage.strip() and bool(kept) and not kept[-1].strip()
        if _applies(passage, missing_tools) and not is_hidden and not is_extra_blank:
            kept.append(_NEEDS.sub("", passage))
        index += 1
    return "".join(kept)


def _passages(text: str) -> Iterator[str]:
    """Split a text into passages, headings and blank lines, which together are the whole text."""
    passage = ""
    in_fence = False
    for line in text.splitlines(keepends=True):
        is_complete = not passage.strip() or _heading_level(passage) or passage.startswith("```")
        if not in_fence and (is_complete or not line.strip() or _STARTS_PASSAGE.match(line)):
            if passage:
                yield passage
            passage = ""
        passage += line
        if line.lstrip().startswith("```"):
            in_fence = not in_fence
    if passage:
        yield passage


def _heading_level(passage: str) -> int:
    """Return a heading's number of `#`, or 0 for any other passage."""
    found = _HEADING.match(passage)
    return len(found[1]) if found else 0


def _section_end(passages: list[str], start: int, level: int) -> int:
    """Return the index of the next heading of this level or a higher one, or else the length."""
    later = range(start, len(passages))
    return next((i for i in later if 0 < _heading_level(passages[i]) <= level), len(passages))


def _applies(passage: str, missing_tools: Set[str]) -> bool:
    if any((quoted or method) in missing_tools for quoted, method in _NAMED.findall(passage)):
        return False
    return not any(set(names.split()) <= missing_tools for names in _NEEDS.findall(passage))
