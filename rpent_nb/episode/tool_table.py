"""Work out which tools a robot has under given options, and which of them a model is offered."""

from collections.abc import Iterable

from rpent_nb.code_mode.tools import CodeTools
from rpent_nb.config.options import Options
from rpent_nb.env.robot import Robot
from rpent_nb.episode.builtin_tools import FileTools, FinishTool
from rpent_nb.errors import UsageError, unknown_name_message
from rpent_nb.tools import session_tools
from rpent_nb.tools.definition import Tool, ToolGroup
from rpent_nb.tools.reserved_names import CELL, PROGRAM

ToolTable = dict[str, Tool]

CODE_TOOLS = CodeTools.tools

# The tools that each `policy_mode` offers the model. Any other mode offers the whole table.
_OFFERED = {"code": (CELL, "finish"), "program": (PROGRAM, "finish"), "generate": ()}


def builtin_tools(robot: Robot, options: Options) -> ToolTable:
    """Return the robot's tools, the file tools and `finish`, even if replaced or disabled."""
    groups: Iterable[type[ToolGroup]] = [*robot.tools(options), FileTools, FinishTool]
    tools = {name: tool for group in groups for name, tool in group.tools.items()}
    if options.hide_success:
        return {name: tool.hiding_success for name, tool in tools.items()}
    return tools


def tool_table(robot: Robot, options: Options) -> ToolTable:
    """Return the methods of `robo` by name: built-in and user-defined tools, unless disabled.

    Raises:
        UsageError: If `disabled_tools` names an unknown tool, or `finish`.
    """
    table = builtin_tools(robot, options) | session_tools.find(options.tools)
    choices = [name for name in table if name != "finish"]
    for name in options.disabled_tools:
        if name not in choices:
            raise UsageError(
                f"Can't switch that off. {unknown_name_message('such tool as', name, choices)}"
            )
    return {name: tool for name, tool in table.items() if name not in options.disabled_tools}


def model_visible_tools(robot: Robot, options: Options) -> ToolTable:
    """Return the tools that the model is offered, by name."""
    table = tool_table(robot, options)
    names = _OFFERED.get(options.policy_mode, listed(table))
    return {name: (table | CODE_TOOLS)[name] for name in names}


def listed(table: ToolTable) -> ToolTable:
    """Return the tools of a table that may be described to a model."""
    return {name: tool for name, tool in table.items() if tool.listed}
