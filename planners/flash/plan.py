"""The plan format."""

import json
import math
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, model_validator

from rpent_nb._util import files
from rpent_nb.episode.tool_table import ToolTable
from rpent_nb.errors import ToolError, UsageError, unknown_name_message
from rpent_nb.record.trace import format_call
from rpent_nb.session.flash_plans import PlanItem, PlanSummary

SCHEMA_VERSION = 1
PRIMITIVES = ("move_to", "move_pose", "rotate_wrist", "rotate_pitch", "set_gripper", "release")
SKILLS = ("hover", "grasp", "place", "pull", "push", "turn_knob", "swing_door")
POLICIES = ("pi0_pick", "pi0_doubled")
MOTIONS = (*PRIMITIVES, *SKILLS, *POLICIES)
MAX_BYTES, MAX_ANCHORS = 1_000_000, 32

_SMALLEST_TURN = 0.03
_Metres = Annotated[float, Field(ge=-10, le=10)]

Point = tuple[_Metres, _Metres, _Metres]
PointName = Literal["xyz", "to", "hinge"]


class _Part(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


class Relation(_Part):
    """What tells an object from others that look the same.

    Attributes:
        kind: Whether it stood `on` the anchor `to`, or `near` it.
        to: None if there was nothing else, so that only its place before the robot counts.
        rivals: Where the others stood.
    """

    kind: Literal["on", "near"]
    to: str | None = None
    rivals: list[Point]


class Anchor(_Part):
    """An object as it stood when the plan was recorded.

    Attributes:
        position: The middle of its top.
        symmetry: How many headings give the same shape, or 0 if it is round.
        after: If it can't be seen at the start, the number of steps after which it must be.
        least_score: A place where its look fits less well than this shows something else.
        look: Its coloured surface, as `locate` takes it.
    """

    position: Point
    symmetry: Annotated[int, Field(ge=0, le=12)]
    relation: Relation | None = None
    after: Annotated[int, Field(ge=0)] = 0
    least_score: Annotated[float, Field(ge=0, le=1)] = 0.4
    look: str = Field(repr=False)

    def least_turn(self, turn: float) -> float:
        """The smallest turn that gives the shape the same heading. Less than the noise is 0."""
        least = math.remainder(turn, math.tau / self.symmetry) if self.symmetry else 0.0
        return least if abs(least) > _SMALLEST_TURN else 0.0


class Step(_Part):
    """One call.

    Attributes:
        anchor: The object that the call follows.
        offsets: The arguments that are points, less the anchor's position.
        yaw: The hand's yaw after a plain move with an anchor. It turns with the anchor.
        holding: The opening of the fingers after the call, if they held something.
        checked: Whether it must report that it went well. Not if it fell short when recorded.
    """

    tool: str
    arguments: dict[str, Any] = {}
    anchor: str | None = None
    offsets: dict[PointName, Point] = {}
    yaw: float | None = None
    holding: float | None = None
    checked: bool = True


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
    anchors: dict[str, Anchor] = Field(max_length=MAX_ANCHORS)
    steps: list[Step] = Field(min_length=1)

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        for name, anchor in self.anchors.items():
            if anchor.relation and (to := anchor.relation.to) is not None:
                plain = [key for key, other in self.anchors.items() if not other.relation]
                if to not in plain:
                    raise ValueError(
                        f"anchors.{name}: {unknown_name_message('landmark', to, plain)[:-1]}"
                    )
        for index, step in enumerate(self.steps):
            if step.tool not in MOTIONS:
                raise ValueError(
                    f"steps[{index}]: {unknown_name_message('motion', step.tool, MOTIONS)[:-1]}"
                )
            if step.anchor is not None and step.anchor not in self.anchors:
                problem = unknown_name_message("anchor", step.anchor, self.anchors)
                raise ValueError(f"steps[{index}]: {problem[:-1]}")
            if (step.anchor is None) != (not step.offsets):
                raise ValueError(f"steps[{index}] needs both an anchor and offsets, or neither")
            if step.anchor is not None and index < self.anchors[step.anchor].after:
                raise ValueError(f"steps[{index}] follows {step.anchor} before it can be seen")
        return self

    @classmethod
    def read(cls, path: Path) -> Self:
        """Load a plan file. Raises `UsageError` for a bad one."""
        return files.read_model(cls, path, MAX_BYTES, SCHEMA_VERSION, "not a valid plan")

    def recorded_arguments(self, step: Step) -> dict[str, Any]:
        """A step's arguments on the layout that the plan was recorded on."""
        origin = self.anchors[step.anchor].position if step.anchor else ()
        points: dict[str, Any] = {
            name: [round(a + b, 4) for a, b in zip(origin, offset, strict=True)]
            for name, offset in step.offsets.items()
        }
        return {**points, **{k: v for k, v in step.arguments.items() if k not in points}}

    def check_calls(self, tools: ToolTable, name: str) -> None:
        """Raise `UsageError`, which calls the plan `name`, unless the tools take every step."""
        for index, step in enumerate(self.steps):
            if step.tool not in tools:
                advice = " Give --vla-endpoint or --vla." * (step.tool in POLICIES)
                raise UsageError(f"{name} needs {step.tool}, for steps[{index}].{advice}")
            try:
                tools[step.tool].validate(self.recorded_arguments(step))
            except ToolError as error:
                raise UsageError(f"{name} is not a valid plan: steps[{index}]: {error}") from None

    def to_text(self) -> str:
        """JSON with a line for each step and each anchor."""
        content = self.model_dump(mode="json", exclude_defaults=True)
        anchors = [f"{json.dumps(k)}: {json.dumps(v)}" for k, v in content.pop("anchors").items()]
        steps = map(json.dumps, content.pop("steps"))
        head = {"schema_version": self.schema_version, **content}
        lines = [f"{json.dumps(key)}: {json.dumps(value)}" for key, value in head.items()]
        lines.append('"steps": [\n    ' + ",\n    ".join(steps) + "\n  ]")
        lines.append('"anchors": {\n    ' + ",\n    ".join(anchors) + "\n  }")
        return "{\n  " + ",\n  ".join(lines) + "\n}\n"

    def __repr__(self) -> str:
        return repr(_summarise(self))

    __str__ = __repr__

    def _repr_html_(self) -> str:
        return _summarise(self)._repr_html_()


def _summarise(plan: Plan) -> PlanSummary:
    """Its anchors and its steps, where they were when it was recorded."""
    source = plan.source
    return PlanSummary(
        title=plan.instruction,
        note=f"{plan.suite} task {plan.task}, {source.author}, on seed {source.seed}",
        anchors=[_anchor_item(name, anchor) for name, anchor in plan.anchors.items()],
        steps=[_step_item(plan, step) for step in plan.steps],
    )


def _anchor_item(name: str, anchor: Anchor) -> PlanItem:
    notes = [f"top at {[round(value, 3) for value in anchor.position]}"]
    if relation := anchor.relation:
        place = f"{relation.kind} {relation.to}" if relation.to else "at this place"
        notes.append(f"of {len(relation.rivals) + 1} alike, the one {place}")
    if anchor.after:
        notes.append(f"in sight after step {anchor.after}")
    return PlanItem(name, "; ".join(notes), anchor.position[:2])


def _step_item(plan: Plan, step: Step) -> PlanItem:
    arguments = plan.recorded_arguments(step)
    notes = [f"follows {step.anchor}"] * bool(step.anchor) + ["must hold"] * bool(step.holding)
    match arguments.get("xyz", arguments.get("to")):
        case [int() | float() as x, int() | float() as y, _] if abs(x) + abs(y) < 20:
            return PlanItem(format_call(step.tool, arguments), ", ".join(notes), (x, y))
    return PlanItem(format_call(step.tool, arguments), ", ".join(notes), None)
