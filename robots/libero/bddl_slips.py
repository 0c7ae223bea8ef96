"""Collect the slips in a task file: mistakes that LIBERO passes over, and so only draw warnings."""

import contextlib
import warnings
from collections.abc import Iterator

from rpent_nb.errors import UsageError
from rpent_nb.robots.libero.sexpr import Group, Word

_MAX_WARNINGS = 10
_MAX_IN_AN_ERROR = 3


class Slips:
    """The slips of one task file."""

    def __init__(self) -> None:
        self._found: set[tuple[int, str]] = set()

    @property
    def messages(self) -> list[str]:
        """Each slip, with its line number, in the order of the file."""
        return [f"Line {line}: {message}" for line, message in sorted(self._found)]

    def add(self, place: Word | Group, message: str) -> None:
        """Note a slip. The message says what is wrong, and what comes of it."""
        self._found.add((place.line, message))

    def warn(self) -> None:
        """Give a warning for each of the first slips."""
        messages = self.messages
        if len(messages) > _MAX_WARNINGS:
            messages[_MAX_WARNINGS:] = [f"{len(messages) - _MAX_WARNINGS} more slips follow."]
        for message in messages:
            warnings.warn(f"In the task file: {message}", stacklevel=2)

    @contextlib.contextmanager
    def added_to_errors(self) -> Iterator[None]:
        """Add the first slips to a `UsageError`, because one of them is often its cause."""
        try:
            yield
        except UsageError as error:
            if not self._found:
                raise
            causes = " ".join(self.messages[:_MAX_IN_AN_ERROR])
            raise UsageError(f"{error} See also: {causes}") from None
