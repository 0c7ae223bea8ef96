"""`robo`: the tools as Python methods, with completion and help. The sandbox imports this too."""

import dataclasses
import inspect
from collections.abc import Callable, Iterable, Sequence
from typing import Any, ClassVar, NamedTuple, Self

from rpent_nb._util.live import LiveObject
from rpent_nb._util.sanitize import to_jsonable
from rpent_nb.errors import ToolError, unknown_name_message
from rpent_nb.tools.result import ToolResult
from rpent_nb.tools.robo_state import RegionCenter, RobotState, state_from

Read = Callable[[dict[str, Any]], Any]
"""Answers a query for a reading, such as an image. `code_mode.readings` has the queries."""


class NoSuchTool(ToolError, AttributeError):  # noqa: N818
    """`robo` has no such method."""


class Method(NamedTuple):
    """The name, signature and docstring that a tool has as a method of `robo`."""

    name: str
    signature: inspect.Signature
    doc: str | None
    is_user_defined: bool = False


def _bind(tool: Method, call: Callable[..., ToolResult]) -> Callable[..., ToolResult]:
    names = list(tool.signature.parameters)
    parameters = tool.signature.parameters.values()
    defaults = {one.name: one.default for one in parameters if one.default is not one.empty}

    def method(*values: Any, **keywords: Any) -> ToolResult:
        positional = dict(zip(names, values, strict=False))
        if len(values) > len(names) or positional.keys() & keywords.keys():
            raise ToolError(f"{tool.name} takes each of these at most once: {', '.join(names)}.")
        result = call(tool.name, **positional, **keywords)
        if tool.is_user_defined:  # Its arguments may be large, and mean anything.
            return result
        arguments = to_jsonable(defaults | positional | keywords)
        return dataclasses.replace(result, arguments=arguments)

    method.__name__ = method.__qualname__ = tool.name
    method.__doc__ = tool.doc
    signature = tool.signature.replace(return_annotation=ToolResult)
    method.__signature__ = signature  # type: ignore[attr-defined]
    return method


class Robo(LiveObject):
    """One method for each tool: `robo.move_to([0, 0, 0.3])`. Each returns a `ToolResult`.

    Its other members, such as `done`, `state()` and `image()`, are readings: they move nothing, and
    are not recorded. A tool of the same name takes the place of any of them.
    """

    __slots__ = ("_instruction", "_read")  # So that `vars` holds the tools alone.

    OPEN = -1.0
    CLOSE = 1.0
    HOLD = "hold"

    # The sizes of image that readings have by default. None is the run's own.
    _RESOLUTION: ClassVar[str | None] = None
    _CALIBRATED_RESOLUTION: ClassVar[str | None] = None

    _send_instead = "Send the results of its calls, or take `robo` as a tool's parameter."

    def __init__(
        self,
        tools: Iterable[Method],
        call: Callable[..., ToolResult],
        instruction: str = "",
        read: Read | None = None,
    ) -> None:
        """Give the object a method for each tool. Users get one from `Session.robo`.

        A method takes its tool's arguments by position or by keyword. It raises `ToolError` if they
        are invalid, or if the call fails. A user-defined tool receives a `Robo` by declaring a
        parameter named `robo`.

        Args:
            tools: The tools to expose.
            call: Makes a call, given the tool's name and then its arguments as keywords.
            instruction: The episode's instruction.
            read: Gives the readings. Without it, they raise `ToolError`.
        """
        self._instruction, self._read = instruction, read
        vars(self).update({tool.name: _bind(tool, call) for tool in tools})

    @property
    def instruction(self) -> Any:
        """What the robot is asked to do, as text. A tool of this name takes its place."""
        return vars(self).get("instruction", self._instruction)

    # Under `--robo-api pyrua`, a model reads the docstrings of the members below.

    @property
    def task(self) -> Any:
        """The instruction, as text."""
        return vars(self).get("task", self._instruction)

    @property
    def done(self) -> Any:
        """Whether the goal has held. It stays true, and is None if the verdict is not told."""
        return vars(self)["done"] if "done" in vars(self) else self._query("done")

    def state(self, step: int = -1) -> RobotState:
        """Read the robot's own sensors, now or at an earlier step."""
        calls, step = self._locate(step)
        reading = self._query("state", step=calls)
        return state_from(reading if step == -1 else reading | {"step": step}, self._instruction)

    def image(
        self, camera: str = "agentview", *, resolution: str | None = None, step: int = -1
    ) -> Any:
        """Give a camera's image, as a uint8 array of rows, columns and RGB.

        The resolution "high" has 1,024 pixels a side, and "low" 256.
        """
        return self._view("image", camera, resolution, step)

    def depth(self, camera: str = "agentview", *, step: int = -1) -> Any:
        """Give every pixel's metres along the optical axis. It is NaN where nothing is seen."""
        return self._view("depth", camera, None, step)

    def world_map(
        self, camera: str = "agentview", *, resolution: str | None = None, step: int = -1
    ) -> Any:
        """Give every pixel's world x, y and z, as a float32 array. It is NaN without depth."""
        return self._view("world_map", camera, resolution, step)

    def floor_overlay(self, step: int = -1) -> Any:
        """Give the image of `navview` with the floor tinted green."""
        return self._view("floor", "", None, step)

    def region_center(
        self,
        row_range: Sequence[int],
        col_range: Sequence[int],
        *,
        camera: str = "agentview",
        resolution: str | None = None,
        z_min: float | None = None,
        z_max: float | None = None,
        step: int = -1,
    ) -> RegionCenter:
        """Find the middle of what a window shows between two heights, such as a basket's floor.

        The ranges leave out their ends, as slices do. Under 8 usable pixels raise `ToolError`.
        """
        window = {"row_range": row_range, "col_range": col_range, "z_min": z_min, "z_max": z_max}
        found = self._view("region", camera, resolution, step, **window)
        center, median = tuple(found["center_xyz"]), tuple(found["median_xyz"])
        if (step := self._locate(step)[1]) == -1:
            step = found["step"]
        return RegionCenter(center, median, found["n_valid"], camera, step)

    def camera_meta(self, camera: str = "agentview", *, step: int = -1) -> dict[str, Any]:
        """Give a camera's `intrinsic_K` and `extrinsic_cam2world`, for its `height` and `width`.

        A camera's x is right, its y down, and its z forward.
        """
        return dict(self._view("calibration", camera, self._CALIBRATED_RESOLUTION, step))

    def artifact(self, name: str, *, step: int = -1) -> bytes:
        """Give a reading as a file's bytes: `wrist_high.png`, `agentview_depth.npz` and so on."""
        return bytes(self._query("artifact", name=name, step=self._locate(step)[0]))

    def show(self, camera: str = "agentview") -> None:
        """Ask to see a camera's image. It comes with the code's result, as of the code's end."""
        self._query("show", camera=camera)

    def success_criteria(self) -> str:
        """Give the benchmark's own check of the goal, as text. This is ground truth."""
        return str(self._query("criteria"))

    def _query(self, what: str, **arguments: Any) -> Any:
        if self._read is None:
            raise ToolError("This robo has only its tools. Use that of a session.")
        return self._read({"what": what, **to_jsonable(arguments)})

    def _view(self, what: str, camera: str, resolution: str | None, step: int, **more: Any) -> Any:
        resolution, calls = resolution or self._RESOLUTION, self._locate(step)[0]
        return self._query(what, camera=camera, resolution=resolution, step=calls, **more)

    def _locate(self, step: int) -> tuple[int, int]:
        """Return a `step` argument as a number of calls, and as a result reports it."""
        return step, step

    def _offered(self) -> list[str]:
        return list(vars(self))

    def __getattr__(self, name: str) -> Callable[..., ToolResult]:
        raise NoSuchTool(unknown_name_message("tool", name, self._offered()))

    # An object that holds `robo`, such as a policy, can be copied. The copy drives the same robot.
    def __copy__(self) -> Self:
        return self

    def __deepcopy__(self, _memo: object) -> Self:
        return self

    def __repr__(self) -> str:
        return f"<robo: {', '.join(self._offered())}>"


def make_robo(
    pyrua_robot: str | None,
    tools: Iterable[Method],
    call: Callable[..., ToolResult],
    instruction: str,
    read: Read,
) -> Robo:
    """Return a `Robo`, or one with PyRUA-Lean's API for the robot that `Options.pyrua_robot` is."""
    if pyrua_robot is None:
        return Robo(tools, call, instruction, read)
    from rpent_nb.tools.pyrua import CLASSES  # It builds on this module.

    return CLASSES[pyrua_robot](tools, call, instruction, read)
