"""The plan format, and where plans are kept."""

import json
import math
from pathlib import Path
from typing import Any, Self

from pydantic import BaseModel, ConfigDict, Field, model_validator

from rpent_nb import files
from rpent_nb.errors import UsageError, unknown
from rpent_nb.options import Options

SCHEMA_VERSION = 1
BUNDLED = Path(__file__).with_name("plans")
MOTIONS = ("move_to", "move_pose", "rotate_wrist", "rotate_pitch", "set_gripper", "release")

_MAX_BYTES = 1_000_000
_ELONGATED = 1.4
_SMALLEST_TURN = 0.15

Point = tuple[float, float, float]


class _Part(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


class Anchor(_Part):
    """An object as `segment` saw it.

    Attributes:
        position: The centre of its top.
        heading: The direction of its long side, or None if it has no clearly longer one.
    """

    position: Point
    heading: float | None = None

    @classmethod
    def seen(cls, segment: dict[str, Any]) -> Self:
        """Read a result of `segment`."""
        length, width = segment["top_size"]
        heading = segment["heading"] if length > _ELONGATED * width else None
        return cls(position=segment["top_center"], heading=heading)

    def turn_since(self, recorded: Self) -> float:
        """How far the object has turned, within a quarter turn. Less than the noise counts as 0."""
        if self.heading is None or recorded.heading is None:
            return 0.0
        turn = math.remainder(self.heading - recorded.heading, math.pi)
        return turn if abs(turn) > _SMALLEST_TURN else 0.0


class Step(_Part):
    """One call.

    Attributes:
        anchor: The object that the call's target follows.
        offset: The target less the anchor's position. It stands in for the argument `xyz`.
        yaw: The hand's yaw after the call, for a step with an anchor.
        holding: The opening of the fingers after the call, if they held something.
    """

    tool: str
    arguments: dict[str, Any] = {}
    anchor: str | None = None
    offset: Point | None = None
    yaw: float = 0.0
    holding: float | None = None


class Source(_Part):
    """The run that a plan was recorded from."""

    seed: int
    author: str
    privileged: bool


class Plan(_Part):
    """A solved run, with its targets tied to objects."""

    schema_version: int = SCHEMA_VERSION
    robot: str
    suite: str
    task: int
    instruction: str
    source: Source
    anchors: dict[str, Anchor]
    steps: list[Step] = Field(min_length=1)

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        for index, step in enumerate(self.steps):
            if step.tool not in MOTIONS:
                raise ValueError(f"steps[{index}]: {unknown('motion', step.tool, MOTIONS)[:-1]}")
            if step.anchor is not None and step.anchor not in self.anchors:
                problem = unknown("anchor", step.anchor, self.anchors)
                raise ValueError(f"steps[{index}]: {problem[:-1]}")
            if (step.anchor is None) != (step.offset is None):
                raise ValueError(f"steps[{index}] needs both an anchor and an offset, or neither")
        return self

    @classmethod
    def read(cls, path: Path) -> Self:
        """Load a plan file. Raises `UsageError` for a bad one."""
        return files.read_model(cls, path, _MAX_BYTES, SCHEMA_VERSION, "not a valid plan")

    def to_text(self) -> str:
        """JSON with a line for each anchor and each step."""
        content = self.model_dump(mode="json", exclude_none=True)
        anchors = [f"{json.dumps(k)}: {json.dumps(v)}" for k, v in content.pop("anchors").items()]
        del content["steps"]
        steps = [
            json.dumps(step.model_dump(mode="json", exclude_defaults=True)) for step in self.steps
        ]
        lines = [f"{json.dumps(key)}: {json.dumps(value)}" for key, value in content.items()]
        lines.append('"anchors": {\n    ' + ",\n    ".join(anchors) + "\n  }")
        lines.append('"steps": [\n    ' + ",\n    ".join(steps) + "\n  ]")
        return "{\n  " + ",\n  ".join(lines) + "\n}\n"


def place(folder: Path, suite: str, task: int) -> Path:
    """Where a folder of plans keeps a task's."""
    return folder / suite / f"{task}.json"


def find(options: Options) -> Path:
    """The plan to use: the one that is named, else the memory's, else the bundled one."""
    if options.plan:
        return options.plan
    folders = [options.memory_dir / "flash", BUNDLED] if options.memory_dir else [BUNDLED]
    for folder in folders:
        if (path := place(folder, options.suite or "", options.task)).exists():
            return path
    suites = sorted({path.parent.name for folder in folders for path in folder.glob("*/*.json")})
    raise UsageError(
        f"No plan for {options.suite} task {options.task}. There are plans in: "
        f"{', '.join(suites)}. Make one from a solved run with rpent flash record."
    )
