"""What RPent's plans and recipes have in common: calls that rely on its tools' defaults."""

import functools
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Annotated, Any, NamedTuple

from pydantic import BaseModel, ConfigDict, Field

from rpent_nb.config.options import Options
from rpent_nb.env.registry import robot_registry
from rpent_nb.episode.tool_table import ToolTable, tool_table
from rpent_nb.errors import ToolError, unknown_name_message
from rpent_nb.planners.flash.plan import MOBILE, MOTIONS, POINTING, Plan, Source, Step
from rpent_nb.planners.flash.rpent.names import Origin

LOOKS = frozenset(
    """
    segment segment_point back_project back_project_batch query_world_map view_env_state
    view_driver_state view_camera_meta read_image read_text_file write_text_file list_dir finish
    """.split()  # noqa: SIM905 - a list would take a line for each name
)
"""RPent's actions that move nothing. They are left out of a plan, and their pixels with them."""

# RPent's defaults, where they are not ours.
_LIBERO_DEFAULTS: dict[str, dict[str, Any]] = {
    "move_to": {"gripper": -1, "per_axis": True},
    "move_pose": {
        "gripper": -1,
        "step_clip": 0.02,
        "pitch_step": 0.08,
        "yaw_step": 0.08,
        "per_axis": True,
    },
    "rotate_wrist": {"gripper": 1},
    "rotate_pitch": {"gripper": 1},
    "release": {"wait": True},
}
_KITCHEN_DEFAULTS: dict[str, dict[str, Any]] = {
    "move_to": {"step_clip": 0.02, "max_steps": 200},
    "rotate_pitch": {"gripper": 1, "max_steps": 12},
    "set_gripper": {"steps": 10},
    "release": {"wait": True, "max_steps": 10},
}
_MISSING = ("rldx_skill", "rldx_arm", "wam_act")

Xy = tuple[Annotated[float, Field(ge=-2, le=2)], Annotated[float, Field(ge=-2, le=2)]]


class Reading(BaseModel):
    """Where an object stood when RPent's file was made.

    Attributes:
        phrase: RPent's words for the object. It is empty if the place is only inferred.
        median_xy: Its position, seen from above.
        z_top: The height of its top, if that was measured.
    """

    model_config = ConfigDict(frozen=True, allow_inf_nan=False)

    phrase: str
    median_xy: Xy
    z_top: Annotated[float, Field(ge=-2, le=3)] | None = None


class Attachment(NamedTuple):
    """A move's target, as an `offset` in x and y from the object at a `reading`."""

    reading: Reading
    offset: tuple[float, float]


@dataclass(frozen=True)
class RpentPlan:
    """A plan or recipe of RPent's that has been read and checked, but follows no object yet.

    Attributes:
        name: What messages call its file.
        origin: The episode that it was made on.
        author: Who or what chose its calls.
        privileged: Whether they had ground truth.
        steps: Its calls, with their targets at the recorded positions.
        attachments: The moves that are to follow an object, by their index in `steps`.
    """

    name: str
    origin: Origin
    author: str
    privileged: bool
    steps: list[Step]
    attachments: Mapping[int, Attachment]

    def unanchored(self) -> Plan:
        """Return it as a plan whose targets stay where they were recorded. It needs a step."""
        robot, suite, task, seed = self.origin
        return Plan(
            robot=robot,
            suite=suite,
            task=task,
            instruction=f"solve {suite} task {task}",
            source=Source(seed=seed or 0, author=self.author, privileged=self.privileged),
            anchors={},
            steps=self.steps,
        )


def parameters_of(robot: str, action: str) -> list[str]:
    """Return the names of an action's arguments. Raises `ToolError` if no plan can hold it."""
    tools = _motions(robot)
    if action in _MISSING:
        raise ToolError(f"It calls RPent's {action}, which rpent-nb does not have.")
    if action not in tools:
        raise ToolError(unknown_name_message("action", action, tools))
    return list(tools[action].fully_listed.signature.parameters)


def as_our_arguments(robot: str, action: str, given: Mapping[str, Any]) -> dict[str, Any]:
    """Return a call's arguments with RPent's defaults filled in, as our tool takes them.

    Raises:
        ToolError: If the action or an argument is unknown, or a value is invalid.
    """
    parameters_of(robot, action)
    defaults = (_KITCHEN_DEFAULTS if robot == "robocasa" else _LIBERO_DEFAULTS).get(action, {})
    arguments = {name: value for name, value in given.items() if value is not None}
    for angle in ("yaw", "pitch"):
        if f"target_{angle}" in arguments:  # RPent then ignores the delta.
            arguments.pop(f"delta_{angle}", None)
    ours = _motions(robot)[action].validate(arguments)
    given_names = {*arguments, *ours}  # `gripper="hold"` is given, though ours leaves it out.
    return ours | {name: value for name, value in defaults.items() if name not in given_names}


@functools.cache
def _motions(robot: str) -> ToolTable:
    options = Options() if robot == "robocasa" else Options(vla="any:policy")
    tools = tool_table(robot_registry.make(robot), options)
    names = (name for name in (*MOTIONS, *MOBILE) if name in tools and name not in POINTING)
    return {name: tools[name] for name in names}
