"""Convert RPent's two files for a task into a plan.

RPent names objects by phrases, for a model to ground. Here each phrase is replaced by the object
that stood at its position in the layout on which the plan was made.
"""

import math
import re
import tempfile
import warnings
from pathlib import Path
from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from rpent_nb._util import files
from rpent_nb._util.sanitize import format_validation_error
from rpent_nb.env.registry import robot_registry
from rpent_nb.episode.tool_table import ToolTable, tool_table
from rpent_nb.errors import UsageError, short_repr, unknown_name_message
from rpent_nb.planners.flash.plan import MAX_ANCHORS, MAX_BYTES, MOTIONS, Anchor, Plan, Source, Step
from rpent_nb.planners.flash.plan_store import RPENT_SUFFIX
from rpent_nb.planners.flash.recording.anchors import AnchorBuilder
from rpent_nb.planners.flash.recording.steps import offset
from rpent_nb.session.session import Session

_ROBOT = "libero"
_AUTHOR = "imported from RPent"
_TASK = re.compile(r"(?:libero_)?(10|goal|object|spatial)[/_](task|swap)_t(\d{1,3})")
_SEED = re.compile(r"_s(\d{1,6})$")
_PERCEPTION_ACTIONS = ("segment", "segment_point")
"""RPent's actions that only look. They are left out of a plan."""
_ON_OBJECT_M = 0.08
"""A reading that is further than this from every object marks a point on the table."""
_PICK_THRESHOLDS = {
    "lift_thresh": 0.04,
    "gripper_closed_thresh": 0.07,
    "gripper_open_thresh": 0.003,
    "descent_thresh": 0.0,
}
"""The thresholds that RPent's replay gives `pi0_pick`, whatever the plan says."""
_NO_PICK = re.compile(r"\s*(turn|switch|open|close)\b", re.IGNORECASE)
"""Prompts with which `pi0_pick` is not meant to pick anything up."""

_Xy = tuple[Annotated[float, Field(ge=-2, le=2)], Annotated[float, Field(ge=-2, le=2)]]


class _RpentModel(BaseModel):
    model_config = ConfigDict(allow_inf_nan=False)


class _Entry(_RpentModel):
    action: str
    arguments: dict[str, Any] = {}
    anchor: str | None = None
    offset: _Xy | None = None


class _Program(_RpentModel):
    task: Any = None
    source: Any = None
    plan: list[_Entry] = Field(min_length=1)


class _Reading(_RpentModel):
    phrase: str
    median_xy: _Xy
    z_top: Annotated[float, Field(ge=-2, le=3)] | None = None


class _Readings(_RpentModel):
    anchors: list[_Reading] = Field(max_length=MAX_ANCHORS // 2)


class RpentPlanImporter:
    """Reads and checks one of RPent's plans, and converts it on request.

    Args:
        path: A `*_plan.json`, with its `*_anchors.json` beside it.

    Attributes:
        suite: The suite of the plan's task.
        task: The task's number in that suite.

    Raises:
        UsageError: If either file is missing or invalid.
    """

    def __init__(self, path: Path) -> None:
        self._name = files.relative_to_cwd(path)
        if not path.name.lower().endswith(RPENT_SUFFIX):
            raise UsageError(f"{self._name} is no plan of RPent's: those end in {RPENT_SUFFIX}.")
        stem = path.name[: -len(RPENT_SUFFIX)]
        problem_text = "not a valid file of RPent's"
        self._program = files.read_model(_Program, path, MAX_BYTES, None, problem_text)
        anchors_path = files.any_case(path.with_name(f"{stem}_anchors.json"))
        readings = files.read_model(_Readings, anchors_path, MAX_BYTES, None, problem_text).anchors
        self._readings = {reading.phrase: reading for reading in readings}
        task = self._program.task
        if not (task_match := _TASK.fullmatch(str(task).lower()) or _TASK.fullmatch(stem.lower())):
            raise UsageError(f"{self._name}: task={short_repr(task)} is not like 'object/swap_t3'.")
        self.suite = f"libero_{task_match[1]}_{task_match[2]}"
        self.task = int(task_match[3])
        source = self._program.source
        seed = _SEED.search(str(source.get("cell") if isinstance(source, dict) else source))
        self._seed = int(seed[1]) if seed else None
        for index, entry in enumerate(self._program.plan):
            if problem := self._problem(entry):
                raise UsageError(f"{self._name}: plan[{index}]: {problem}")

    def convert(self) -> Plan:
        """Load the task's scene, capture a template of each anchor, and return the plan.

        Raises:
            UsageError: If the result is not a valid plan.
        """
        task = {"robot": _ROBOT, "suite": self.suite, "task": self.task, "seed": self._seed or 0}
        with (
            tempfile.TemporaryDirectory() as folder,
            Session(**task, perception="sim", output_dir=folder) as session,
        ):
            builder = AnchorBuilder(session)
            instruction = session.instruction
            used = dict.fromkeys(entry.anchor for entry in self._program.plan if entry.anchor)
            found = {phrase: self._anchors(builder, self._readings[phrase]) for phrase in used}
            with_vla = session.options.model_copy(update={"vla": "any:vla"})
        tools = tool_table(robot_registry.make(_ROBOT), with_vla)
        anchors = {name: anchor for _, group in found.values() for name, anchor in group.items()}
        try:
            plan = Plan(
                robot=_ROBOT,
                suite=self.suite,
                task=self.task,
                instruction=instruction,
                source=Source(seed=self._seed or 0, author=_AUTHOR, privileged=False),
                anchors=anchors,
                steps=[
                    self._step(
                        entry, found[entry.anchor][0] if entry.anchor else "", anchors, tools
                    )
                    for entry in self._program.plan
                    if entry.action not in _PERCEPTION_ACTIONS
                ],
            )
        except ValidationError as error:
            raise UsageError(
                f"{self._name} makes no valid plan: {format_validation_error(error)}"
            ) from None
        plan.check_calls(tools, self._name)
        return plan

    def _problem(self, entry: _Entry) -> str | None:
        """Return what is wrong with an entry of RPent's plan, or None."""
        if entry.action not in (*MOTIONS, *_PERCEPTION_ACTIONS):
            return unknown_name_message("action", entry.action, MOTIONS)
        if entry.anchor is None:
            return None
        if entry.anchor not in self._readings:
            return unknown_name_message("anchor", entry.anchor, self._readings)
        match entry.arguments.get("xyz"):
            case [int() | float(), int() | float(), int() | float() as z] if abs(z) < math.inf:
                return None if entry.offset else "an anchor needs an offset."
            case other:
                return f"xyz={short_repr(other)} is not three numbers."

    def _anchors(self, builder: AnchorBuilder, reading: _Reading) -> tuple[str, dict[str, Anchor]]:
        """Return the name of the object that a phrase refers to, and the anchors that it needs."""
        name = builder.object_at(reading.median_xy, reading.z_top or None, _ON_OBJECT_M)
        name, anchors = builder.anchors_for(name, [0]) if name else ("", {})
        if not anchors:
            place = list(reading.median_xy)
            self._warn(
                f"no object shows at {place}, so {short_repr(reading.phrase)} is not followed."
            )
        return name, anchors

    def _step(self, entry: _Entry, name: str, anchors: dict[str, Anchor], tools: ToolTable) -> Step:
        parameters = tools[entry.action].signature.parameters
        arguments = {key: value for key, value in entry.arguments.items() if key in parameters}
        if dropped := sorted(entry.arguments.keys() - parameters.keys()):
            self._warn(f"{entry.action} has no {short_repr(dropped)} here, so that is left out.")
        if "gripper" in parameters:
            arguments.setdefault("gripper", -1)  # RPent's moves open the gripper by default.
        is_pick = entry.action == "pi0_pick" and not _NO_PICK.match(str(arguments.get("prompt")))
        if is_pick:
            arguments |= _PICK_THRESHOLDS
        if name not in anchors or not entry.anchor or not entry.offset:
            checked = is_pick or entry.action != "pi0_pick"
            return Step(tool=entry.action, arguments=arguments, checked=checked)
        position = anchors[name].position
        z = arguments.pop("xyz")[2]
        # With no seed, the reading is of an unknown layout, so assume it was the object's middle.
        x, y = position[:2] if self._seed is None else self._readings[entry.anchor].median_xy
        target = offset([x + entry.offset[0], y + entry.offset[1], z], position)
        return Step(
            tool=entry.action,
            arguments=arguments,
            anchor=name,
            offsets={"xyz": target},
            yaw=arguments.get("target_yaw"),
        )

    def _warn(self, text: str) -> None:
        warnings.warn(f"{self._name}: {text}", stacklevel=2)
