"""The record of one call, and the trace: a branch's calls in order."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, fields
from typing import TYPE_CHECKING, Any, Literal, overload

from rpent_nb._util.display import RichDisplay
from rpent_nb._util.sanitize import abridge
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

_MAX_SHOWN_ARGUMENTS = 16
_MAX_ITEM_CHARS = 60
_MAX_OUTCOME_CHARS = 1000


def format_call_in_full(
    tool: str, arguments: Mapping[str, Any], quote: Callable[[Any], str]
) -> str:
    """Return a call as Python source, with each value formatted by `quote`."""
    return f"{tool}({', '.join(f'{key}={quote(value)}' for key, value in arguments.items())})"


def _abbreviate(value: Any) -> str:
    """Return a short `repr`. In a dict, long values are dropped so that the keys stay visible."""
    if isinstance(value, dict):
        value = {
            key: "..." if len(repr(item)) > _MAX_ITEM_CHARS else item for key, item in value.items()
        }
    return short_repr(value)


def format_call(tool: str, arguments: Mapping[str, Any]) -> str:
    """Return a call as Python source, with long values and long argument lists shortened."""
    text = format_call_in_full(
        tool, dict(itertools.islice(arguments.items(), _MAX_SHOWN_ARGUMENTS)), _abbreviate
    )
    return abridge(text if len(arguments) <= _MAX_SHOWN_ARGUMENTS else f"{text[:-1]}, ...)")


@dataclass(frozen=True, repr=False)
class CallRecord:
    """One call in the trace: what was asked, what came back, and where it left the world.

    Attributes:
        id: A number that is unique in the episode, across its branches.
        parent: The id of the call before it on its branch, or None for the first.
        cell: For a call that code made, the id of that cell, which comes earlier in the trace.
        tool: The tool's name. Direct use of the simulator is `sim.step` or `sim.write`.
        arguments: The arguments that it ran with.
        author: Who made the call: `person` or `planner`.
        result: What it returned.
        started_s: When it started, in seconds since the episode began.
        duration_s: How many seconds it took. For a cell, the time in its calls is left out.
        rows: The half-open range of indices of the recorded states that it added.
        state: The index of the recorded state that it ended in.
        steps: Simulator steps on the branch up to the end of the call.
        steps_to_success: How many of those steps it took for the goal to hold, or None.
        replayable: Whether the branch's actions alone reproduce it up to here.
        image_side: The longer side, in pixels, of the images that its pixel arguments refer to.
        proposed: If a person edited the call, the arguments that the planner gave.
        rejected: Whether a person kept it from running.
        model_edits: How the simulator's model differed from the scene as it was built.
        run: For a planner's call, which of the episode's runs made it, from 1.
        judged: Whether the robot could tell if the goal held at the end of the call.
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
    run: int | None = None
    judged: bool = True

    @property
    def moved(self) -> bool:
        """Whether the call changed the simulator's state."""
        return self.rows[0] < self.rows[1]

    @property
    def is_cell(self) -> bool:
        """Whether the call is a cell or a program that was allowed to run."""
        return isinstance(self.result, CellResult)

    @property
    def code(self) -> str:
        """The call as Python source, with long values shortened."""
        return format_call(self.tool, self.arguments)

    @property
    def outcome(self) -> str:
        """The call's error or a short summary of its result, such as "24 steps, solved"."""
        data = self.result.data
        if self.result.error:
            return abridge(self.result.error, _MAX_OUTCOME_CHARS)
        parts = [] if self.proposed is None else ["edited"]
        if self.is_cell:
            parts.append("not ended" if data.get("running") else pluralize(data["calls"], "call"))
        if self.result.summary:
            parts.append(self.result.summary)
        if "problem" in data:
            parts.append(str(data["problem"]).rstrip("."))
        if "steps" in data:
            parts.append(pluralize(data["steps"], "step"))
        moved_robot = self.moved and self.tool != RAW_WRITE
        # The result has no `success` if that was hidden from the planner.
        if data.get("success", moved_robot and self.steps_to_success is not None):
            parts.append("solved")
        return ", ".join(abridge(part, _MAX_OUTCOME_CHARS) for part in parts)

    def to_json(self, parent: CallRecord | None = None) -> dict[str, Any]:
        """Return the call's line in `trace.jsonl`.

        Args:
            parent: The call before it. `model_edits` is left out if the parent has the same.
        """
        line = {field.name: getattr(self, field.name) for field in fields(self)}
        if self.model_edits == (parent.model_edits if parent else {}):
            del line["model_edits"]
        if self.result.memo:
            line["memo"] = self.result.memo
        images = self.result.images
        shown: dict[str, Any] | None = None
        if isinstance(images, CameraImages):
            shown = {"cameras": images.cameras, "size": images.size, "state": images.state_index}
            if isinstance(images, CellImages):
                shown["pictures"] = len(images.pictures)
            if images.labels:
                shown["tags"] = images.labels
        return {**line, "result": self.result.data, "summary": self.result.summary, "images": shown}

    @classmethod
    def from_json(cls, line: Mapping[str, Any], images: Mapping[str, Any]) -> CallRecord:
        """Build a record from a parsed line of `trace.jsonl`, and the images of its result."""
        values = {field.name: line[field.name] for field in fields(cls) if field.name in line}
        is_cell = line["tool"] in (CELL, PROGRAM) and "calls" in line["result"]
        kind = CellResult if is_cell else ToolResult
        summary = line["summary"] if "summary" in line else first_release_summary(line["result"])
        result = kind(line["result"], images, summary=str(summary), memo=line.get("memo", {}))
        values.update(result=result, rows=tuple(line["rows"]))
        return cls(**values)

    def __repr__(self) -> str:
        return f"<Call {self.code} by {self.author}>"


class Trace(Sequence[CallRecord], RichDisplay):
    """The calls of one branch, as an immutable sequence of `CallRecord`.

    Calls are numbered from 1 in tables and in `rewind(n)`, so call `n` is `trace[n - 1]`. A slice
    is a `Trace` too.

    Args:
        calls: The calls, in order.
    """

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
        """Return the indices of the recorded states that these calls added, in order."""
        return [row for call in self._calls for row in range(*call.rows)]

    def to_dataframe(self) -> pd.DataFrame:
        """Return a table with a row per call.

        Returns:
            The columns `tool`, `arguments`, `author`, `result`, `error`, `steps` and `duration_s`.
            The index `n` is what `rewind(n)` takes to return to just after that call. If code made
            calls, the column `cell` has the `n` of each one's cell.
        """
        import pandas as pd

        number_by_id: dict[int | None, int] = {call.id: n for n, call in enumerate(self, 1)}
        rows = [
            (c.tool, c.arguments, c.author, c.result.data, c.result.error, c.steps, c.duration_s)
            for c in self._calls
        ]
        columns = ["tool", "arguments", "author", "result", "error", "steps", "duration_s"]
        table = pd.DataFrame(rows, columns=columns, index=pd.RangeIndex(1, len(self) + 1, name="n"))
        if any(call.cell is not None for call in self):
            table["cell"] = pd.array([number_by_id.get(call.cell) for call in self], dtype="Int64")
        return table

    def lines(self) -> list[str]:
        """Return a numbered line of text for each call. Calls that code made are indented."""
        lines = []
        for n, call in enumerate(self, 1):
            indent = "" if call.cell is None else "  "
            lines.append(f"{n:3} {indent}{call.code}  {call.outcome}".rstrip())
        return lines

    def __repr__(self) -> str:
        return "\n".join([f"<Trace of {pluralize(len(self), 'call')}>", *self.lines()])
