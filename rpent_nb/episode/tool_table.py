"""Work out which tools a robot has under given options, and which of them a model is offered."""

from collections.abc import Iterable

from rpent_nb.code_mode.tools import CodeTools
from rpent_nb.config.fields.core import ALL_TOOLS
from rpent_nb.config.options import Options
from rpent_nb.env.robot import Robot
from rpent_nb.episode.builtin_tools import FileTools, FinishTool
from rpent_nb.errors import UsageError, unknown_name_message
from rpent_nb.tools import session_tools
from rpent_nb.tools.definition import Tool, ToolGroup
from rpent_nb.tools.reserved_names import CELL, PROGRAM, VLA_TOOLS

ToolTable = dict[str, Tool]

CODE_TOOLS = CodeTools.tools

# The tools that each `policy_mode` offers the model. Any other mode offers the whole table.
_OFFERED = {"code": (CELL, "finish"), "program": (PROGRAM, "finish"), "generate": ()}
_SMALLEST_TOOLSET = "objects"  # To save tokens, it has the file tools only if there is a memory.


def builtin_tools(robot: Robot, options: Options) -> ToolTable:
    """Return the robot's tools, the file tools and `finish`, even if replaced or disabled."""
    groups: Iterable[type[ToolGroup]] = [*robot.tools(options), FileTools, FinishTool]
    tools = {name: tool for group in groups for name, tool in group.tools.items()}
    if options.hide_success:
        return {name: tool.hiding_success for name, tool in tools.items()}
    return tools


def tool_table(robot: Robot, options: Options) -> ToolTable:
    """Return the methods of `robo` by name: the toolset's and the user's, unless disabled.

    Raises:
        UsageError: If the robot has no such toolset, or `disabled_tools` names an unknown tool or
            `finish`.
    """
    user_defined = session_tools.find(options.tools)
    table = builtin_tools(robot, options) | user_defined
    choices = [name for name in table if name != "finish"]
    for name in options.disabled_tools:
        if name not in choices:
            raise UsageError(
                f"Can't switch that off. {unknown_name_message('such tool as', name, choices)}"
            )
    left_out = (outside_toolset(robot, options) - user_defined.keys()) | {*options.disabled_tools}
    if options.primitives == "no-vla":
        left_out.update(VLA_TOOLS)
    return {name: tool for name, tool in table.items() if name not in left_out}


def outside_toolset(robot: Robot, options: Options) -> set[str]:
    """Return the names of the built-in tools that the `toolset` option leaves out.

    Raises:
        UsageError: If the robot has no such toolset.
    """
    if options.toolset == ALL_TOOLS:
        return set()
    if options.toolset not in robot.toolsets:
        choices = ", ".join([*robot.toolsets, ALL_TOOLS])
        raise UsageError(
            f"The robot {options.robot} has no toolset {options.toolset!r}. Choose from: {choices}."
        )
    names = _in_any_toolset(robot) - robot.toolsets[options.toolset]
    if options.toolset == _SMALLEST_TOOLSET and not options.memory_dir:
        names |= FileTools.tools.keys()
    return names


def missing_tools(robot: Robot, options: Options) -> set[str]:
    """Return the names of the tools that a guide might mention, but that this run does not have."""
    optional = (name for group in robot.optional_tools for name in group.tools)
    known = {*_in_any_toolset(robot), *optional, *FileTools.tools, *options.disabled_tools}
    return known - tool_table(robot, options).keys()


def _in_any_toolset(robot: Robot) -> set[str]:
    return {name for names in robot.toolsets.values() for name in names}


def model_visible_tools(robot: Robot, options: Options) -> ToolTable:
    """Return the tools that the model is offered, by name."""
    table = tool_table(robot, options)
    names = _OFFERED.get(options.policy_mode, listed(table))
    return {name: (table | CODE_TOOLS)[name] for name in names}


def listed(table: ToolTable) -> ToolTable:
    """Return the tools of a table that may be described to a model."""
    return {name: tool for name, tool in table.items() if tool.listed}
