"""The format of a Flash plan. Positions are in metres in the world frame, and angles in radians."""

import json
import math
from collections.abc import Mapping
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
PIXEL_ONLY = ("pick_up", "pull_open", "push_shut", "turn_on", "turn_off")
"""The tools that take only a pixel. A step holds the `xyz` that it showed, and replay finds it."""
POINTING = (*PIXEL_ONLY, "put_down", "look_at")
MOTIONS = (*PRIMITIVES, *SKILLS, *POINTING, *POLICIES)
"""The arm's tools that a step may call."""
MOBILE = ("navigate_to", "move_base", "move_delta", "scripted_grasp")
"""The further tools that RPent's recipes for RoboCasa call. No recording has them."""
MAX_BYTES = 1_000_000
MAX_ANCHORS = 32

_MIN_ROTATION_RAD = 0.03  # A smaller measured rotation is taken for noise.
_EMPTY_GRIPPER_M = 0.002  # Closed fingers that are no further apart than this hold nothing.
_Metres = Annotated[float, Field(ge=-10, le=10)]

Point = tuple[_Metres, _Metres, _Metres]
PointName = Literal["xyz", "to", "hinge"]
"""The tool arguments that are points, and so can follow an anchor."""


def held_opening(data: Mapping[str, Any]) -> float | None:
    """Return the fingers' opening in a motion's result if they hold something, or else None."""
    is_holding = data["gripper"] == "close" and data["opening"] > _EMPTY_GRIPPER_M
    return data["opening"] if is_holding else None


class _PlanModel(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


class Relation(_PlanModel):
    """What tells an anchor apart from other objects that look the same.

    Attributes:
        kind: Whether the anchor stood `on` its landmark, or `near` it.
        to: The name of the landmark, which is another anchor. If None, there was no landmark, and
            only the position relative to the robot counts.
        rivals: The positions of the lookalikes when the plan was recorded.
    """

    kind: Literal["on", "near"]
    to: str | None = None
    rivals: list[Point]


class Anchor(_PlanModel):
    """An object that steps are relative to, as it stood when the plan was recorded.

    Attributes:
        position: The middle of its top.
        symmetry: How many yaws give the same shape, or 0 if it is round.
        relation: What tells it from its lookalikes, if it has any.
        after: If it can't be seen at the start, the number of steps after which it must be.
        least_score: The lowest score, from 0 to 1, at which a match counts as this object.
        look: Its template: its coloured surface, encoded as the `locate` tool takes it.
    """

    position: Point
    symmetry: Annotated[int, Field(ge=0, le=12)]
    relation: Relation | None = None
    after: Annotated[int, Field(ge=0)] = 0
    least_score: Annotated[float, Field(ge=0, le=1)] = 0.4
    look: str = Field(repr=False)

    def least_rotation(self, rotation: float) -> float:
        """Return the smallest rotation that is equivalent under the object's symmetry.

        The result is 0 for a round object, and for a rotation that is within the noise.
        """
        least = math.remainder(rotation, math.tau / self.symmetry) if self.symmetry else 0.0
        return least if abs(least) > _MIN_ROTATION_RAD else 0.0


class Step(_PlanModel):
    """One tool call of a plan.

    Attributes:
        tool: The tool's name, one of `MOTIONS` or `MOBILE`.
        arguments: The arguments that are not in `offsets`.
        anchor: The name of the anchor that the call follows, if any.
        offsets: The arguments that are points, as offsets from the anchor's position.
        yaw: The end effector's yaw after a primitive move that has an anchor. It rotates with the
            anchor.
        holding: The fingers' opening after the call, if they held something.
        checked: Whether the call must report success. False if it fell short when it was recorded.
    """

    tool: str
    arguments: dict[str, Any] = {}
    anchor: str | None = None
    offsets: dict[PointName, Point] = {}
    yaw: float | None = None
    holding: float | None = None
    checked: bool = True


class Source(_PlanModel):
    """The run from which a plan was recorded.

    Attributes:
        seed: The run's seed.
        author: The model, planner or person that chose the calls.
        privileged: Whether the run had access to ground truth.
    """

    seed: int
    author: str
    privileged: bool


class Plan(_PlanModel):
    """The motions of a solved run, with their targets given relative to objects.

    Attributes:
        schema_version: The version of the file format.
        robot: The name of the robot plug-in.
        suite: The task's suite.
        task: The task's number in the suite.
        instruction: What the robot was asked to do.
        source: The run from which it was recorded.
        anchors: The objects that the steps follow, and their landmarks, by name.
        steps: The calls, in order.
    """

    schema_version: int = SCHEMA_VERSION
    robot: str
    suite: str
    task: int
    instruction: str
    source: Source
    anchors: dict[str, Anchor] = Field(max_length=MAX_ANCHORS)
    steps: list[Step] = Field(min_length=1)

    @model_validator(mode="after")
    def _check_references(self) -> Self:
        for name, anchor in self.anchors.items():
            if anchor.relation and (to := anchor.relation.to) is not None:
                landmarks = [key for key, other in self.anchors.items() if not other.relation]
                if to not in landmarks:
                    raise ValueError(
                        f"anchors.{name}: {unknown_name_message('landmark', to, landmarks)[:-1]}"
                    )
        for index, step in enumerate(self.steps):
            if step.tool not in (*MOTIONS, *MOBILE):
                raise ValueError(
                    f"steps[{index}]: {unknown_name_message('motion', step.tool, MOTIONS)[:-1]}"
                )
            if step.anchor is not None and step.anchor not in self.anchors:
                problem = unknown_name_message("anchor", step.anchor, self.anchors)
                raise ValueError(f"steps[{index}]: {problem[:-1]}")
            if (step.anchor is None) != (not step.offsets):
                raise ValueError(f"steps[{index}] needs both an anchor and offsets, or neither")
            if step.tool in POINTING and "xyz" not in {*step.offsets, *step.arguments}:
                raise ValueError(f"steps[{index}] needs an xyz, because a pixel fits one layout")
            if step.anchor is not None and index < self.anchors[step.anchor].after:
                raise ValueError(f"steps[{index}] follows {step.anchor} before it can be seen")
        return self

    @classmethod
    def read(cls, path: Path) -> Self:
        """Read a plan file.

        Raises:
            UsageError: If the file can't be read, or is not a valid plan.
        """
        return files.read_model(cls, path, MAX_BYTES, SCHEMA_VERSION, "not a valid plan")

    def recorded_arguments(self, step: Step) -> dict[str, Any]:
        """Return a step's full arguments, for the layout on which the plan was recorded."""
        origin = self.anchors[step.anchor].position if step.anchor else ()
        points: dict[str, Any] = {
            name: [round(a + b, 4) for a, b in zip(origin, offset, strict=True)]
            for name, offset in step.offsets.items()
        }
        return {**points, **{k: v for k, v in step.arguments.items() if k not in points}}

    def check_calls(self, tools: ToolTable, name: str) -> None:
        """Check that every step's tool exists and accepts its arguments.

        Args:
            tools: The episode's tools.
            name: What to call the plan in an error message.

        Raises:
            UsageError: For the first step that does not pass.
        """
        for index, step in enumerate(self.steps):
            if step.tool not in tools:
                advice = " Give --vla-endpoint or --vla." if step.tool in POLICIES else ""
                raise UsageError(f"{name} needs {step.tool}, for steps[{index}].{advice}")
            arguments = self.recorded_arguments(step)
            if step.tool in PIXEL_ONLY:
                del arguments["xyz"]
                arguments["point"] = [0, 0]
            try:
                tools[step.tool].validate(arguments)
            except ToolError as error:
                raise UsageError(f"{name} is not a valid plan: steps[{index}]: {error}") from None

    def to_text(self) -> str:
        """Return the plan as JSON, with one line for each step and each anchor."""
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
    """Describe a plan's anchors and steps for display, at their recorded positions."""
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
    notes = []
    if step.anchor:
        notes.append(f"follows {step.anchor}")
    if step.holding:
        notes.append("must hold")
    match arguments.get("xyz", arguments.get("to")):
        case [int() | float() as x, int() | float() as y, _] if abs(x) + abs(y) < 20:
            return PlanItem(format_call(step.tool, arguments), ", ".join(notes), (x, y))
    return PlanItem(format_call(step.tool, arguments), ", ".join(notes), None)
