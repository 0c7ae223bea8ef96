"""Nested lists in parentheses, in which everything knows its line."""

from __future__ import annotations

import re
from typing import Self

from rpent_nb.errors import UsageError, short_repr

_MAX_DEPTH = 12


class Word(str):
    """A word, in lower case."""

    line: int

    @classmethod
    def at(cls, line: int, text: str) -> Self:
        word = cls(text)
        word.line = line
        return word


class Group(list["Word | Group"]):
    """What stands between two parentheses."""

    def __init__(self, line: int, column: int = 0) -> None:
        super().__init__()
        self.line, self.column = line, column

    @property
    def head(self) -> Word:
        """The first word."""
        if not self or not isinstance(self[0], Word):
            raise fault(self, "A word must follow this (.")
        return self[0]

    def words(self, start: int = 0) -> list[Word]:
        """The items from `start` on, which must all be words."""
        for item in self[start:]:
            if isinstance(item, Group):
                raise fault(item, f"This ( is not expected. Is a ) missing since line {self.line}?")
        return [item for item in self[start:] if isinstance(item, Word)]

    def groups(self, start: int = 0) -> list[Group]:
        """The items from `start` on, which must all be in parentheses."""
        for item in self[start:]:
            if isinstance(item, Word):
                raise fault(item, f"{short_repr(item)} is not expected here. Is a ( missing?")
        return [item for item in self[start:] if isinstance(item, Group)]


def fault(place: Word | Group, message: str) -> UsageError:
    """The error for something that is wrong at a place."""
    return UsageError(f"Line {place.line}: {message}")


def read(text: str) -> Group:
    """The one list that a text holds. A semicolon begins a comment."""
    stack = [Group(1)]
    for number, line in enumerate(text.lower().split("\n"), 1):
        for found in re.finditer(r"[()]|[^\s()]+", line.partition(";")[0].expandtabs(4)):
            token = found[0]
            if len(stack) == 1 and stack[0]:
                problem = (
                    f"{short_repr(token)} follows the last ). Is there a ) too many before it?"
                )
                raise fault(Group(number), problem)
            if token == "(":
                stack[-1].append(group := Group(number, found.start()))
                stack.append(group)
            elif len(stack) == 1:
                raise fault(
                    Group(number), f"The file must begin with (define, not {short_repr(token)}."
                )
            elif token == ")":
                stack.pop()
            else:
                stack[-1].append(Word.at(number, token))
            if len(stack) > _MAX_DEPTH:
                raise fault(stack[-1], "The parentheses are nested too deeply.")
    if len(stack) > 1:
        raise fault(_unclosed(stack[-1]), "This ( is never closed.")
    if not stack[0]:
        raise UsageError("It is empty. A task begins with (define (problem ...")
    return stack[0].groups()[0]


def _unclosed(group: Group) -> Group:
    """The likeliest culprit. A list that lacks its ) swallows those after it."""
    for item in group:
        if isinstance(item, Group) and _has_swallowed(item):
            return _unclosed(item)
    return group


def _has_swallowed(group: Group) -> bool:
    """Whether it holds a list that begins on a later line, and no further right than it does."""
    inner = [item for item in group if isinstance(item, Group)]
    return any(
        one.column <= group.column or _has_swallowed(one) for one in inner if one.line > group.line
    )
