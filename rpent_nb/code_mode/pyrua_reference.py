"""Describe `robo` under `--robo-api pyrua`, for the prompt, from its own classes."""

import dataclasses
import inspect
import re
import textwrap
from collections.abc import Iterator, Mapping
from typing import Any

from rpent_nb.code_mode.feedback import state_line
from rpent_nb.config.options import Options
from rpent_nb.tools.definition import Tool
from rpent_nb.tools.pyrua import CLASSES, PyruaRobo

_NEED_IMAGES = ("image", "show", "floor_overlay")
_GROUND_TRUTH = ("success_criteria", "object_names")
_MODULE_PREFIX = re.compile(r"\b(?:[a-z_]\w*\.)+(?=[A-Z])")


def members(tools: Mapping[str, Tool], options: Options) -> list[str]:
    """Return the names of PyRUA-Lean's members that work in a run with these tools and options."""
    left_out = {name for name, tool in tools.items() if tool.is_user_defined}
    if options.no_images:
        left_out.update(_NEED_IMAGES)
    if options.perception != "sim":
        left_out.update(_GROUND_TRUTH)
    if options.hide_success:
        left_out.add("done")
    return [
        name
        for name, tool in _robo_class(options)._LISTED.items()
        if name not in left_out and tool in (None, *tools)
    ]


def describe(tools: Mapping[str, Tool], options: Options) -> str:
    """Return the reference: the robot, each of the `members`, and the types that they return."""
    robo = _robo_class(options)
    sections = [inspect.getdoc(robo) or ""]
    result_types: dict[type, None] = {}
    for name in members(tools, options):
        member = getattr(robo, name)
        if isinstance(member, property):
            sections.append(_section(f"robo.{name}", member))
            continue
        signature = inspect.signature(member)
        returned = robo._RESULT_TYPES.get(name, [signature.return_annotation])
        result_types |= dict.fromkeys(filter(dataclasses.is_dataclass, returned))
        parameters = [
            one.replace(default=robo._RESOLUTION, annotation=str)
            if one.name == "resolution"
            else one
            for one in list(signature.parameters.values())[1:]
        ]
        signature = signature.replace(parameters=parameters, return_annotation=returned[0])
        sections.append(_section(f"robo.{name}{_plain(signature)}", member))
    for kind in result_types:
        names = [field.name for field in dataclasses.fields(kind) if field.repr]
        section = _section(f"{kind.__name__}: {', '.join(names)}", kind)
        sections.append("\n".join([section, *_properties(kind, options)]))
    return "\n\n".join(sections)


def first_state(data: Mapping[str, Any] | None) -> str:
    """Return the state for the first message, in this API's words, from `view_env_state`'s data."""
    if data is None or "hand_xyz" not in data:
        return "robo.state() gives it."
    return f"{state_line(data)}. The work surface is at z = {data['surface_z']}."


def _robo_class(options: Options) -> type[PyruaRobo]:
    assert options.pyrua_robot
    return CLASSES[options.pyrua_robot]


def _plain(signature: inspect.Signature) -> str:
    return _MODULE_PREFIX.sub("", str(signature)).removesuffix(" -> Any")


def _section(heading: str, documented: Any) -> str:
    paragraphs = (inspect.getdoc(documented) or "").split("\n\n")
    text = " ".join(" ".join(paragraphs).split())
    return f"{heading}\n{textwrap.indent(text, '    ')}"


def _properties(kind: type, options: Options) -> Iterator[str]:
    for name, member in inspect.getmembers(kind, lambda found: isinstance(found, property)):
        if options.perception == "sim" or name not in _GROUND_TRUTH:
            yield f"    .{name}: {inspect.getdoc(member)}"
