"""Read one of RPent's Flash plans: a `*_plan.json`, and the `*_anchors.json` beside it."""

import re
import warnings
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ConfigDict, Field

from rpent_nb._util import files
from rpent_nb.errors import ToolError, UsageError, short_repr, unknown_name_message
from rpent_nb.planners.flash.plan import MAX_ANCHORS, MAX_BYTES, Step
from rpent_nb.planners.flash.rpent import calls, names
from rpent_nb.planners.flash.rpent.calls import Attachment, Reading, RpentPlan, Xy

_AUTHOR = "imported from RPent"
_SEED = re.compile(r"_s(\d{1,6})$")
_PICK_THRESHOLDS = {
    "lift_thresh": 0.04,
    "gripper_closed_thresh": 0.07,
    "gripper_open_thresh": 0.003,
    "descent_thresh": 0.0,
}
"""The thresholds that RPent's replay gives `pi0_pick`, whatever the plan says."""
_NO_PICK = re.compile(r"\s*(turn|switch|open|close)\b", re.IGNORECASE)
"""Prompts with which `pi0_pick` is not meant to pick anything up."""


class _Entry(BaseModel):
    model_config = ConfigDict(allow_inf_nan=False)

    action: str
    arguments: dict[str, Any] = {}
    anchor: str | None = None
    offset: Xy | None = None


class _Program(BaseModel):
    task: Any = None
    source: Any = None
    plan: list[_Entry] = Field(min_length=1)


class _Readings(BaseModel):
    anchors: list[Reading] = Field(max_length=MAX_ANCHORS // 2)


def read_plan_files(path: Path) -> RpentPlan:
    """Read and check a `*_plan.json` and its anchors.

    Raises:
        UsageError: If either file is missing or invalid.
    """
    name, fault = files.relative_to_cwd(path), "not a valid file of RPent's"
    program = files.read_model(_Program, path, MAX_BYTES, None, fault)
    anchors = files.read_model(_Readings, names.anchors_path(path), MAX_BYTES, None, fault).anchors
    readings = {reading.phrase: reading for reading in anchors}
    origin = _origin(program, path)
    steps: list[Step] = []
    attachments = {}
    for index, entry in enumerate(program.plan):
        if entry.action in calls.LOOKS:
            continue
        try:
            if entry.anchor is not None:
                attachments[len(steps)] = _attachment(entry, entry.anchor, readings)
            steps.append(_step(entry, origin.robot, name))
        except ToolError as error:
            raise UsageError(f"{name}: plan[{index}]: {error}") from None
    return RpentPlan(name, origin, _AUTHOR, False, steps, attachments)


def _origin(program: _Program, path: Path) -> names.Origin:
    stem = path.name[: -len(names.PLAN_SUFFIX)]
    origin = names.origin_of(str(program.task).replace("/", "_")) or names.origin_of(stem)
    if origin is None:
        name, task = files.relative_to_cwd(path), short_repr(program.task)
        raise UsageError(f"{name}: task={task} is not like 'object/swap_t3'.")
    source = program.source
    seed = _SEED.search(str(source.get("cell") if isinstance(source, dict) else source))
    return origin._replace(seed=int(seed[1])) if seed else origin


def _attachment(entry: _Entry, phrase: str, readings: dict[str, Reading]) -> Attachment:
    if phrase not in readings:
        raise ToolError(unknown_name_message("anchor", phrase, readings))
    if not (isinstance(xyz := entry.arguments.get("xyz"), list) and len(xyz) == 3):
        raise ToolError(f"xyz={short_repr(xyz)} is not three numbers.")
    if not entry.offset:
        raise ToolError("an anchor needs an offset.")
    return Attachment(readings[phrase], entry.offset)


def _step(entry: _Entry, robot: str, name: str) -> Step:
    known = calls.parameters_of(robot, entry.action)
    arguments = {key: value for key, value in entry.arguments.items() if key in known}
    if dropped := sorted(entry.arguments.keys() - known):
        problem = f"{entry.action} has no {short_repr(dropped)} here, so that is left out."
        warnings.warn(f"{name}: {problem}", stacklevel=2)
    is_pick = entry.action == "pi0_pick" and not _NO_PICK.match(str(arguments.get("prompt")))
    if is_pick:
        arguments |= _PICK_THRESHOLDS
    return Step(
        tool=entry.action,
        arguments=calls.as_our_arguments(robot, entry.action, arguments),
        checked=is_pick or entry.action != "pi0_pick",
    )
