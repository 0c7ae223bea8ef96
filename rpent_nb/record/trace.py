"""The calls of an episode."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, fields
from typing import TYPE_CHECKING, Any, Literal, overload

from rpent_nb._util.display import RichDisplay
from rpent_nb.env.cell_images import CellImages
from rpent_nb.env.frame import CameraImages
from rpent_nb.env.interface import Edits
from rpent_nb.errors import pluralize, short_repr
from rpent_nb.record.cell_result import CellResult
from rpent_nb.record.first_release import first_release_summary
from rpent_nb.tools.reserved_names import CELL, PROGRAM
from rpent_nb.tools.result import ToolResult

if TYPE_CHECKING:
    import pandas as pd

Author = Literal["person", "planner"]

RAW_STEPS = "sim.step"
"""The `tool` of a series of raw simulator steps."""
RAW_WRITE = "sim.write"
"""The `tool` of a direct change to the simulator. Its arguments are the numbers written."""

_SHOWN_ARGUMENTS, _LONG_ITEM = 16, 60


def format_call_in_full(
    tool: str, arguments: Mapping[str, Any], quote: Callable[[Any], str]
) -> str:
    """A call as one would type it, with each value as `quote` gives it."""
    return f"{tool}({', '.join(f'{key}={quote(value)}' for key, value in arguments.items())})"


def _gist(value: Any) -> str:
    """Of a mapping, the keys say more than the start of one long value."""
    if isinstance(value, dict):
        value = {key: "..." if len(repr(one)) > _LONG_ITEM else one for key, one in value.items()}
    return short_repr(value)


def format_call(tool: str, arguments: Mapping[str, Any]) -> str:
    """The same, with long values and long lists of arguments cut."""
    text = format_call_in_full(
        tool, dict(itertools.islice(arguments.items(), _SHOWN_ARGUMENTS)), _gist
    )
    return text if len(arguments) <= _SHOWN_ARGUMENTS else f"{text[:-1]}, ...)"


@dataclass(frozen=True, repr=False)
class CallRecord:
    """One place in the trace.

    Attributes:
        id: Unique in the episode, across its branches.
        parent: The call before it on its branch.
        cell: For a call that code made, the id of that cell, which comes earlier in the trace.
        started_s: Seconds since the episode began.
        duration_s: For a cell, that of its code alone.
        rows: The range of recorded states that the call added.
        state: The recorded state that the call ended in.
        steps: Simulator steps on the branch up to the end of the call.
        steps_to_success: How many of them it took for the goal to hold, if it has.
        replayable: Whether actions alone lead here.
        image_side: The side of the images that its pixel arguments refer to.
        proposed: If a person edited the call, the arguments that the planner gave.
        rejected: Whether a person kept it from running.
        model_edits: How the model differed from the scene as it was built.
    """

    id: int
    parent: int | None
    cell: int | None
    tool: str
    arguments: dict[str, Any]
    author: Author
    result: ToolResult
    started_s: float
    duration_s: float
    rows: tuple[int, int]
    state: int
    steps: int
    steps_to_success: int | None
    replayable: bool
    image_side: int | None = None
    proposed: dict[str, Any] | None = None
    rejected: bool = False
    model_edits: Edits = field(default_factory=dict)

    @property
    def moved(self) -> bool:
        """Whether it changed the world."""
        return self.rows[0] < self.rows[1]

    @property
    def is_cell(self) -> bool:
        """Whether it is a cell or a program that was let run."""
        return isinstance(self.result, CellResult)

    @property
    def code(self) -> str:
        """The call as one would type it, with long values cut."""
        return format_call(self.tool, self.arguments)

    @property
    def outcome(self) -> str:
        """The gist of the result, in a few words."""
        data = self.result.data
        if self.result.error:
            return self.result.error
        words = [] if self.proposed is None else ["edited"]
        if self.is_cell:
            words.append("not ended" if data.get("running") else pluralize(data["calls"], "call"))
        if self.result.summary:
            words.append(self.result.summary)
        if "problem" in data:
            words.append(str(data["problem"]).rstrip("."))
        if "steps" in data:
            words.append(pluralize(data["steps"], "step"))
        if data.get("success"):
            words.append("solved")
        return ", ".join(words)

    def to_json(self, parent: CallRecord | None = None) -> dict[str, Any]:
        """The call's line in `trace.jsonl`. It leaves out edits that are those of its `parent`."""
        line = {field.name: getattr(self, field.name) for field in fields(self)}
        if self.model_edits == (parent.model_edits if parent else {}):
            del line["model_edits"]
        images = self.result.images
        shown = None
        if isinstance(images, CameraImages):
            shown = {"cameras": images.cameras, "size": images.size, "state": images.state_index}
            shown |= {"pictures": len(images.pictures)} if isinstance(images, CellImages) else {}
            shown |= {"tags": images.labels} if images.labels else {}
        return {**line, "result": self.result.data, "summary": self.result.summary, "images": shown}

    @classmethod
    def from_json(cls, line: Mapping[str, Any], images: Mapping[str, Any]) -> CallRecord:
        """Read a line of `trace.jsonl`."""
        values = {field.name: line[field.name] for field in fields(cls) if field.name in line}
        ran = line["tool"] in (CELL, PROGRAM) and "calls" in line["result"]
        kind = CellResult if ran else ToolResult
        summary = line["summary"] if "summary" in line else first_release_summary(line["result"])
        result = kind(line["result"], images, summary=str(summary))
        values.update(result=result, rows=tuple(line["rows"]))
        return cls(**values)

    def __repr__(self) -> str:
        return f"<Call {self.code} by {self.author}>"


class Trace(Sequence[CallRecord], RichDisplay):
    """The calls of one branch, in order."""

    def __init__(self, calls: Iterable[CallRecord]) -> None:
        self._calls = tuple(calls)

    @overload
    def __getitem__(self, index: int) -> CallRecord: ...
    @overload
    def __getitem__(self, index: slice) -> Trace: ...
    def __getitem__(self, index: int | slice) -> CallRecord | Trace:
        return Trace(self._calls[index]) if isinstance(index, slice) else self._calls[index]

    def __len__(self) -> int:
        return len(self._calls)

    def rows(self) -> list[int]:
        """The recorded states that these calls went through."""
        return [row for call in self._calls for row in range(*call.rows)]

    def to_dataframe(self) -> pd.DataFrame:
        """A row per call. Its index `n` is what `rewind(n)` takes to return to just after it.

        Where code made calls, the column `cell` has the `n` of each one's cell.
        """
        import pandas as pd

        places: dict[int | None, int] = {call.id: n for n, call in enumerate(self, 1)}
        rows = [
            (c.tool, c.arguments, c.author, c.result.data, c.result.error, c.steps, c.duration_s)
            for c in self._calls
        ]
        columns = ["tool", "arguments", "author", "result", "error", "steps", "duration_s"]
        table = pd.DataFrame(rows, columns=columns, index=pd.RangeIndex(1, len(self) + 1, name="n"))
        if any(call.cell is not None for call in self):
            table["cell"] = pd.array([places.get(call.cell) for call in self], dtype="Int64")
        return table

    def lines(self) -> list[str]:
        """A numbered line of text for each call."""
        return [
            f"{n:3} {'  ' * (call.cell is not None)}{call.code}  {call.outcome}".rstrip()
            for n, call in enumerate(self, 1)
        ]

    def __repr__(self) -> str:
        return "\n".join([f"<Trace of {pluralize(len(self), 'call')}>", *self.lines()])
