"""A parser for s-expressions that keeps each item's line number, for error messages."""

from __future__ import annotations

import re
from typing import Self

from rpent_nb.errors import UsageError, short_repr

_MAX_DEPTH = 12
_NAME = re.compile(r"[a-z0-9_][a-z0-9_.-]{0,99}")


class Word(str):
    """An atom, in lower case. `line` is its line number, counted from 1."""

    line: int

    @classmethod
    def at(cls, line: int, text: str) -> Self:
        """Create a word that stands on a given line."""
        word = cls(text)
        word.line = line
        return word


class Group(list["Word | Group"]):
    """A parenthesized list. `line` and `column` locate its opening parenthesis."""

    def __init__(self, line: int, column: int = 0) -> None:
        super().__init__()
        self.line = line
        self.column = column

    @property
    def head(self) -> Word:
        """The first item. Raises `UsageError` unless it is a word."""
        if not self or not isinstance(self[0], Word):
            raise error_at(self, "A word must follow this (.")
        return self[0]

    def words(self, start: int = 0) -> list[Word]:
        """Return the items from index `start` on. Raises `UsageError` if one is a group."""
        for item in self[start:]:
            if isinstance(item, Group):
                raise error_at(
                    item, f"This ( is not expected. Is a ) missing since line {self.line}?"
                )
        return [item for item in self[start:] if isinstance(item, Word)]

    def groups(self, start: int = 0) -> list[Group]:
        """Return the items from index `start` on. Raises `UsageError` if one is a word."""
        for item in self[start:]:
            if isinstance(item, Word):
                raise error_at(item, f"{short_repr(item)} is not expected here. Is a ( missing?")
        return [item for item in self[start:] if isinstance(item, Group)]


def error_at(place: Word | Group, message: str) -> UsageError:
    """Return a `UsageError` whose message begins with the line number of `place`."""
    return UsageError(f"Line {place.line}: {message}")


def checked_name(word: Word) -> Word:
    """Return a word if it can name an object, a kind or a region. Otherwise, raise `UsageError`."""
    if not _NAME.fullmatch(word):
        raise error_at(word, f"{short_repr(word)} can't be a name. Use a-z, 0-9, _, - and dots.")
    return word


def read(text: str) -> Group:
    """Parse a text that holds exactly one list. A semicolon begins a comment.

    Raises:
        UsageError: If the text is empty, nested too deeply, or not one balanced list.
    """
    stack = [Group(1)]
    for number, line in enumerate(text.lower().split("\n"), 1):
        for found in re.finditer(r"[()]|[^\s()]+", line.partition(";")[0].expandtabs(4)):
            token = found[0]
            if len(stack) == 1 and stack[0]:
                problem = (
                    f"{short_repr(token)} follows the last ). Is there a ) too many before it?"
                )
                raise error_at(Group(number), problem)
            if token == "(":
                stack[-1].append(group := Group(number, found.start()))
                stack.append(group)
            elif len(stack) == 1:
                raise error_at(
                    Group(number), f"The file must begin with (define, not {short_repr(token)}."
                )
            elif token == ")":
                stack.pop()
            else:
                stack[-1].append(Word.at(number, token))
            if len(stack) > _MAX_DEPTH:
                raise error_at(stack[-1], "The parentheses are nested too deeply.")
    if len(stack) > 1:
        raise error_at(_unclosed(stack[-1]), "This ( is never closed.")
    if not stack[0]:
        raise UsageError("It is empty. A task begins with (define (problem ...")
    return stack[0].groups()[0]


def _unclosed(group: Group) -> Group:
    """Return the list that most likely lacks its ")", and so contains the lists after it."""
    for item in group:
        if isinstance(item, Group) and _lacks_closing(item):
            return _unclosed(item)
    return group


def _lacks_closing(group: Group) -> bool:
    """Return whether a list contains one from a later line that is indented no deeper than it."""
    inner = [item for item in group if isinstance(item, Group)]
    return any(
        child.column <= group.column or _lacks_closing(child)
        for child in inner
        if child.line > group.line
    )
