"""Which tools there are under given options."""

from collections.abc import Iterable

from rpent_nb.code_mode.tools import CodeTools
from rpent_nb.config.options import Options
from rpent_nb.env.robot import Robot
from rpent_nb.episode.builtin_tools import FileTools, FinishTool
from rpent_nb.errors import UsageError, unknown_name_message
from rpent_nb.tools import user_tools
from rpent_nb.tools.definition import Tool, ToolGroup
from rpent_nb.tools.reserved_names import CELL, PROGRAM

ToolTable = dict[str, Tool]

CODE_TOOLS = CodeTools.tools

_OFFERED = {"code": (CELL, "finish"), "program": (PROGRAM, "finish"), "generate": ()}


def builtin_tools(robot: Robot, options: Options) -> ToolTable:
    """The robot's tools and the common ones, whatever is replaced or switched off."""
    groups: Iterable[type[ToolGroup]] = [*robot.tools(options), FileTools, FinishTool]
    return {name: tool for group in groups for name, tool in group.tools.items()}


def tool_table(robot: Robot, options: Options) -> ToolTable:
    """The methods of `robo`, by name. Raises `UsageError` if the options name a wrong one."""
    table = builtin_tools(robot, options) | user_tools.find(options.tools)
    choices = [name for name in table if name != "finish"]
    for name in options.disabled_tools:
        if name not in choices:
            raise UsageError(
                f"Can't switch that off. {unknown_name_message('such tool as', name, choices)}"
            )
    return {name: tool for name, tool in table.items() if name not in options.disabled_tools}


def model_visible_tools(robot: Robot, options: Options) -> ToolTable:
    """The tools that a planner is told of, by name."""
    table = tool_table(robot, options)
    names = _OFFERED.get(options.policy_mode, listed(table))
    return {name: (table | CODE_TOOLS)[name] for name in names}


def listed(table: ToolTable) -> ToolTable:
    """Those of some tools that a model may be told of."""
    return {name: tool for name, tool in table.items() if tool.listed}
