"""All the calls of an episode, and the named branches through them."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Mapping
from typing import NamedTuple

import numpy as np

from rpent_nb.errors import UsageError, short_repr, unknown_name_message
from rpent_nb.record.result import StorageInfo
from rpent_nb.record.trace import CallRecord

_MAX_NAME_LENGTH = 80


def check_call_index(n: object, length: int) -> int:
    """Validate a position in a trace, and return it as a number of calls.

    Args:
        n: The position after the first `n` calls. -1 is the end.
        length: How many calls the trace has.

    Raises:
        UsageError: If `n` is not an integer in range.
    """
    if isinstance(n, bool) or not isinstance(n, int | np.integer) or not -1 <= n <= length:
        raise UsageError(f"No step {short_repr(n)}: choose from 0-{length}, or -1 for now.")
    return length if n == -1 else int(n)


def last_id(calls: list[CallRecord], n: int = -1) -> int | None:
    """Return the id of the last of the first `n` calls, or None for the episode's start."""
    n = check_call_index(n, len(calls))
    return calls[n - 1].id if n else None


class RunSpan(NamedTuple):
    """The calls that one run made on one line of calls.

    Attributes:
        first: The number of the first, from 1.
        last: The number of the last.
        last_id: The last one's id.
        moved: Whether any of them moved the robot.
    """

    first: int
    last: int
    last_id: int
    moved: bool


class _Totals(NamedTuple):
    """Running totals over the calls that lead to a head."""

    depth: int
    duration_s: float
    spans: Mapping[int, RunSpan]


class CallTree:
    """An episode's calls as a tree, with a named branch for each line of calls.

    A "head" is the id of a branch's last call, or None for the episode's start. Switching branches
    takes time in proportion to how much they differ.

    Args:
        storage: Gives the branches' names and heads.
        calls: The calls so far, each after its parent.

    Attributes:
        calls: Every call, by id.
        heads: Each branch's head, by name.
        name: The current branch's name.
        path: The current branch's calls, in order.
    """

    def __init__(self, storage: StorageInfo, calls: Iterable[CallRecord] = ()) -> None:
        self.calls: dict[int, CallRecord] = {}
        self._totals: dict[int | None, _Totals] = {None: _Totals(0, 0.0, {})}
        for call in calls:
            self._index(call)
        self.name = storage.branch
        self.path = self.path_to(storage.head)
        self.heads = dict(storage.branches) or {storage.branch: storage.head}
        self._unused = False  # Whether the current branch is new, with nothing of its own.

    @property
    def head(self) -> int | None:
        """The id of the current branch's last call, or None if it has no calls."""
        return last_id(self.path)

    def duration_s(self, head: int | None) -> float:
        """Return the time that the calls that lead to `head` took."""
        return self._totals[head].duration_s

    def run_spans(self, head: int | None) -> Mapping[int, RunSpan]:
        """Return each run's part in the calls that lead to `head`, by the run's number."""
        return self._totals[head].spans

    def parent(self, call: CallRecord) -> CallRecord | None:
        """Return the call before `call` on its branch, or None if it is the first."""
        return None if call.parent is None else self.calls[call.parent]

    def depth(self, head: int | None) -> int:
        """Return how many calls lead to `head`, itself included."""
        return self._totals[head].depth

    def path_to(self, head: int | None, skip: int = 0) -> list[CallRecord]:
        """Return the calls that lead to `head`, in order, without the first `skip`."""
        calls = []
        while head is not None and self.depth(head) > skip:
            calls.append(self.calls[head])
            head = calls[-1].parent
        return calls[::-1]

    def shared(self, head: int | None) -> int:
        """Return how many of the calls that lead to `head` are on the current branch."""
        while head is not None:
            n = self.depth(head)
            if n <= len(self.path) and self.path[n - 1].id == head:
                return n
            head = self.calls[head].parent
        return 0

    def holds(self, head: int | None) -> bool:
        """Return whether the current branch passes through `head`."""
        return self.shared(head) == self.depth(head)

    def find(self, name: object) -> int | None:
        """Return a branch's head. Raises `UsageError` if no branch has that name."""
        if not isinstance(name, str) or name not in self.heads:
            raise UsageError(unknown_name_message("branch", name, self.heads))
        return self.heads[name]

    def add(self, call: CallRecord) -> None:
        """Extend the current branch, or replace its last call by one with the same id."""
        self._index(call)
        self.path[self.depth(call.parent) :] = [call]
        self.heads[self.name], self._unused = call.id, False

    def replace(self, call: CallRecord) -> None:
        """Replace the call that has the same id, on every branch that passes through it."""
        self.calls[call.id] = call
        if self.holds(call.id):
            self.path[self.depth(call.id) - 1] = call
        for later in [other for other in self.calls.values() if other.id >= call.id]:
            self._index(later)

    def enter(self, head: int | None, name: str | None) -> None:
        """Switch to the branch `name` or, if that is None, to a new branch that ends in `head`.

        The previous branch keeps its name and its calls, unless nothing has happened on it. `path`
        does not change until `move` is called.
        """
        if self._unused:
            del self.heads[self.name]
        self._unused = name is None
        if name is None:
            names = (f"branch-{number}" for number in itertools.count(len(self.heads) + 1))
            name = next(free for free in names if free not in self.heads)
        self.heads[name], self.name = head, name

    def keep(self) -> None:
        """Keep the current branch when it is left, even if it has no call of its own."""
        self._unused = False

    def move(self, head: int | None) -> None:
        """Make `path` end in `head`."""
        shared = self.shared(head)
        self.path[shared:] = self.path_to(head, shared)

    def rename(self, old: str, new: object) -> str:
        """Rename a branch, and return its new name, trimmed.

        Raises:
            UsageError: If `old` is unknown, or `new` is invalid or taken.
        """
        self.find(old)
        name = new.strip() if isinstance(new, str) else ""
        if not (0 < len(name) <= _MAX_NAME_LENGTH and name.isprintable()):
            raise UsageError(
                f"A branch's name is 1-{_MAX_NAME_LENGTH} characters on one line, "
                f"not {short_repr(new)}."
            )
        if name != old and name in self.heads:
            raise UsageError(f"The name {name!r} is taken. In use: {', '.join(self.heads)}.")
        self.heads = {name if key == old else key: head for key, head in self.heads.items()}
        if old == self.name:
            self.name, self._unused = name, False
        return name

    def _index(self, call: CallRecord) -> None:
        before = self._totals[call.parent]
        n, spans = before.depth + 1, before.spans
        if call.run is not None:
            so_far = spans.get(call.run, RunSpan(n, n, call.id, False))
            spans = {
                **spans,
                call.run: RunSpan(so_far.first, n, call.id, so_far.moved or call.moved),
            }
        self._totals[call.id] = _Totals(n, before.duration_s + call.duration_s, spans)
        self.calls[call.id] = call
