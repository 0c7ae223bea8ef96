"""Read-only views of an episode's branches, and comparisons between them."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from rpent_nb._util.arrays import Image
from rpent_nb._util.display import RichDisplay
from rpent_nb.config.options import Options
from rpent_nb.errors import UsageError, pluralize, unknown_name_message
from rpent_nb.record.attribution import branch_result
from rpent_nb.record.call_tree import CallTree
from rpent_nb.record.result import MARKS, Result, format_success
from rpent_nb.record.trace import CallRecord, Trace

if TYPE_CHECKING:
    import pandas as pd


class NoSuchBranch(UsageError, KeyError):  # noqa: N818
    """No branch has that name."""

    __str__ = UsageError.__str__


@dataclass(frozen=True, repr=False)
class Branch(RichDisplay):
    """One sequence of calls from the episode's start. A rewind or a fork begins a new one.

    Attributes:
        name: The branch's name. The first is `main`.
        current: Whether the episode is on this branch.
        trace: Its calls.
        success: Whether the simulator found the goal to hold after some step of it. None if the
            robot can't tell.
        steps: How many simulator steps it took.
        replayable: Whether its actions alone reproduce it.
        images: What the cameras see at its end, by camera name.
        result: Its own verdict, runs and marks. Help that another branch had later does not count.
    """

    name: str
    current: bool
    trace: Trace
    success: bool | None
    steps: int
    replayable: bool
    images: Mapping[str, Image]
    result: Result | None = None

    @property
    def summary(self) -> str:
        """The branch's length, verdict and marks, such as "8 calls, 120 steps, solved"."""
        parts = [pluralize(len(self.trace), "call"), pluralize(self.steps, "step")]
        parts.append(format_success(self.success))
        if self.result:
            parts += self.result.marks
        return ", ".join(parts if self.replayable else [*parts, "not replayable"])

    def __repr__(self) -> str:
        return f"<Branch {self.name}: {self.summary}>"


@dataclass(frozen=True, repr=False)
class Comparison(RichDisplay):
    """Two branches side by side.

    Attributes:
        one: The first branch.
        other: The second branch.
        shared: How many calls they have in common before they diverge.
    """

    one: Branch
    other: Branch
    shared: int

    @property
    def pairs(self) -> list[tuple[int, CallRecord | None, CallRecord | None]]:
        """Each call number after the shared calls, with each branch's call there, or None."""
        rests = itertools.zip_longest(
            self.one.trace[self.shared :], self.other.trace[self.shared :]
        )
        return [(n, *pair) for n, pair in enumerate(rests, self.shared + 1)]

    def to_dataframe(self) -> pd.DataFrame:
        """Return a row for each of `pairs`, with each branch's call and its outcome."""
        import pandas as pd

        columns = pd.MultiIndex.from_product(
            [(self.one.name, self.other.name), ("call", "outcome")]
        )
        rows = [
            [text for call in pair for text in ((call.code, call.outcome) if call else ("", ""))]
            for _, *pair in self.pairs
        ]
        return pd.DataFrame(rows, pd.Index([n for n, *_ in self.pairs], name="n"), columns)

    def __repr__(self) -> str:
        lines = [f"<Comparison after {pluralize(self.shared, 'shared call')}>"]
        for branch in (self.one, self.other):
            lines += [f"{branch.name}: {branch.summary}", *branch.trace.lines()[self.shared :]]
        return "\n".join(lines)


class Branches(Mapping[str, Branch], RichDisplay):
    """A mapping from name to `Branch`, oldest first. It does not follow later calls.

    Get one from `Session.branches` or `SavedRun.branches`. An unknown name raises an error that is
    both a `KeyError` and a `UsageError`.

    Args:
        tree: The episode's calls.
        result: The episode's result.
        frame: Returns the images of a state, given its index and the image side in pixels.
    """

    def __init__(
        self, tree: CallTree, result: Result, frame: Callable[[int, int], Mapping[str, Image]]
    ) -> None:
        self._tree, self._result, self._frame = tree, result, frame
        self._name, self._heads = tree.name, dict(tree.heads)

    @property
    def current(self) -> Branch:
        """The branch that the episode is on."""
        return self[self._name]

    def compare(self, one: str, other: str | None = None) -> Comparison:
        """Compare two branches, call by call.

        Args:
            one: A branch's name.
            other: Another branch's name. By default, the current branch.

        Returns:
            The two branches, and where they diverge. A notebook shows them side by side.

        Raises:
            UsageError: If either name is unknown.
        """
        first, second = self[one], self.current if other is None else self[other]
        pairs = zip(first.trace, second.trace, strict=False)
        return Comparison(first, second, sum(a.id == b.id for a, b in pairs))

    def to_dataframe(self) -> pd.DataFrame:
        """Return a table with a row per branch.

        Returns:
            The columns `current`, `calls`, `steps`, `success` and `replayable`; the `planner` and
            `model` of the branch's latest run; and each of its marks.
        """
        import pandas as pd

        rows = []
        for name, head in self._heads.items():
            result = self._result_of(name)
            rows.append(
                {
                    "current": name == self._name,
                    "calls": self._tree.depth(head),
                    "steps": result.steps,
                    "success": result.environment_success,
                    "replayable": result.replayable,
                    "planner": result.planner.name if result.planner else None,
                    "model": result.planner.model if result.planner else None,
                    **{mark: getattr(result, mark) for mark in MARKS},
                }
            )
        return pd.DataFrame(rows, pd.Index(list(self), name="branch"))

    def _result_of(self, name: str) -> Result:
        return branch_result(self._result, self._tree, name, self._heads[name])

    def __getitem__(self, name: str) -> Branch:
        if not isinstance(name, str) or name not in self._heads:
            raise NoSuchBranch(unknown_name_message("branch", name, self._heads))
        calls = self._tree.path_to(self._heads[name])
        result = self._result_of(name)
        side = Options.model_construct(**result.options).image_side
        last_state = calls[-1].state if calls else 0
        return Branch(
            name=name,
            current=name == self._name,
            trace=Trace(calls),
            success=result.environment_success,
            steps=result.steps,
            replayable=result.replayable,
            images={} if result.options.get("no_images") else self._frame(last_state, side),
            result=result,
        )

    def __getstate__(self) -> dict[str, Any]:
        # `_frame` belongs to a live episode, so a copy takes each branch's images in its place.
        ends = {b.trace[-1].state if b.trace else 0: b.images for b in self.values()}
        return {**vars(self), "_frame": functools.partial(_copied_frame, ends)}

    def __iter__(self) -> Iterator[str]:
        return iter(self._heads)

    def __len__(self) -> int:
        return len(self._heads)

    def __repr__(self) -> str:
        return "\n".join(
            f"{'*' if b.current else ' '} {b.name}: {b.summary}" for b in self.values()
        )


def _copied_frame(
    ends: Mapping[int, Mapping[str, Image]], state: int, _side: int
) -> Mapping[str, Image]:
    return ends[state]
