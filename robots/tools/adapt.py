"""Fit a tool group's arguments to a robot's own cameras and arms."""

import functools
import inspect
from collections.abc import Callable, Hashable
from dataclasses import replace
from typing import Any, Literal, cast, get_type_hints

from rpent_nb.robots.tools.base import DEFAULT_CAMERAS, ArmTools, OneArmOutput
from rpent_nb.tools.definition import ToolGroup

_ARM_HELP = "arm: Which arm. The others hold still and keep their grip."


def adapt_tools(
    group: type[ToolGroup], cameras: tuple[str, ...], arms: tuple[str, ...]
) -> type[ToolGroup]:
    """Return a tool group whose schemas name a robot's cameras and arms.

    Each `camera` argument gets the cameras as its choices. If there are several arms, each tool
    that returns a `OneArmOutput`, such as an `ArmStatus`, gets an `arm` argument, which sets
    `selected_arm`.

    Args:
        group: The tools to adapt. A group that is not an `ArmTools` is returned unchanged.
        cameras: The cameras' names, with the default first.
        arms: The arms' names, with the default first.

    Returns:
        A subclass of the group, or the group itself if it fits already.
    """
    if not issubclass(group, ArmTools) or (cameras == DEFAULT_CAMERAS and len(arms) == 1):
        return group
    return _adapted_group(cast(Hashable, group), cameras, arms)


@functools.cache  # A robot is asked for its tools on every call, and building schemas is slow.
def _adapted_group(group: Any, cameras: tuple[str, ...], arms: tuple[str, ...]) -> type[ToolGroup]:
    tools = {
        name: replace(tool, function=_adapt_function(tool.function, cameras, arms))
        for name, tool in group.tools.items()
    }
    members = {"tools": tools, "__module__": group.__module__, "__doc__": group.__doc__}
    return type(group.__name__, (group,), members)


def _adapt_function(
    function: Callable[..., Any], cameras: tuple[str, ...], arms: tuple[str, ...]
) -> Callable[..., Any]:
    """Wrap a tool's method in one with the robot's signature, type hints and docstring."""
    signature = inspect.signature(function)
    parameters = dict(signature.parameters)
    hints = get_type_hints(function, include_extras=True)
    doc = inspect.getdoc(function) or ""
    defaults = {}

    if len(cameras) != len(DEFAULT_CAMERAS):
        doc = doc.replace("both cameras", "the cameras")
    if camera := parameters.get("camera"):
        hints["camera"] = _literal_type(cameras)
        if camera.default is None:
            hints["camera"] |= None
        elif camera.default is not camera.empty and camera.default not in cameras:
            defaults["camera"] = cameras[0]
            camera = camera.replace(default=cameras[0])
        parameters["camera"] = camera.replace(annotation=hints["camera"])

    returned = hints.get("return")
    takes_arm = len(arms) > 1 and inspect.isclass(returned) and issubclass(returned, OneArmOutput)
    if takes_arm:
        hints["arm"] = _literal_type(arms)
        parameters["arm"] = inspect.Parameter(
            "arm", inspect.Parameter.KEYWORD_ONLY, default=arms[0], annotation=hints["arm"]
        )
        doc = _with_arm_help(doc)

    @functools.wraps(function)
    def adapted(self: ArmTools, **arguments: Any) -> Any:
        if takes_arm:
            self.arm_name = arguments.pop("arm", None)
        return function(self, **(defaults | arguments))

    vars(adapted)["__signature__"] = signature.replace(parameters=list(parameters.values()))
    adapted.__annotations__ = hints
    adapted.__doc__ = doc
    return adapted


def _with_arm_help(doc: str) -> str:
    """Return a tool's docstring with `arm` as the first of its arguments."""
    if "Args:\n" in doc:
        return doc.replace("Args:\n", f"Args:\n    {_ARM_HELP}\n", 1)
    return f"{doc}\n\nArgs:\n    {_ARM_HELP}"


def _literal_type(names: tuple[str, ...]) -> Any:
    return cast(Any, Literal)[names]
