"""Which tools there are under given options."""

from collections.abc import Iterable

from rpent_nb import own_tools
from rpent_nb.code_mode.tools import CodeTools
from rpent_nb.common_tools import FileTools, FinishTool
from rpent_nb.errors import UsageError, unknown
from rpent_nb.options import Options
from rpent_nb.robot import Robot
from rpent_nb.tools import Tool, ToolGroup
from rpent_nb.trace import CELL, PROGRAM

Table = dict[str, Tool]

CODE_TOOLS = CodeTools.tools

_OFFERED = {"code": (CELL, "finish"), "program": (PROGRAM, "finish"), "generate": ()}


def built_in(robot: Robot, options: Options) -> Table:
    """The robot's tools and the common ones, whatever is replaced or switched off."""
    groups: Iterable[type[ToolGroup]] = [*robot.tools(options), FileTools, FinishTool]
    return {name: tool for group in groups for name, tool in group.tools.items()}


def tool_table(robot: Robot, options: Options) -> Table:
    """The methods of `robo`, by name. Raises `UsageError` if the options name a wrong one."""
    table = built_in(robot, options) | own_tools.find(options.tools)
    choices = [name for name in table if name != "finish"]
    for name in options.disabled_tools:
        if name not in choices:
            raise UsageError(f"Can't switch that off. {unknown('such tool as', name, choices)}")
    return {name: tool for name, tool in table.items() if name not in options.disabled_tools}


def offered(robot: Robot, options: Options) -> Table:
    """The tools that a planner is told of, by name."""
    table = tool_table(robot, options)
    names = _OFFERED.get(options.policy_mode, listed(table))
    return {name: (table | CODE_TOOLS)[name] for name in names}


def listed(table: Table) -> Table:
    """Those of some tools that a model may be told of."""
    return {name: tool for name, tool in table.items() if tool.listed}
