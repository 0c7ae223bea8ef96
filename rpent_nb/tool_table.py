"""Which tools there are under given options."""

from collections.abc import Iterable

from rpent_nb.code_mode.tools import CodeTools
from rpent_nb.common_tools import FileTools, FinishTool
from rpent_nb.options import Options
from rpent_nb.robot import Robot
from rpent_nb.tools import Tool, ToolGroup
from rpent_nb.trace import CELL, PROGRAM

Table = dict[str, tuple[type[ToolGroup], Tool]]

_OFFERED = {"code": (CELL, "finish"), "program": (PROGRAM, "finish"), "generate": ()}


def _table(groups: Iterable[type[ToolGroup]]) -> Table:
    return {name: (group, tool) for group in groups for name, tool in group.tools.items()}


CODE_TOOLS = _table([CodeTools])


def tool_table(robot: Robot, options: Options) -> Table:
    """The methods of `robo`, by name."""
    return _table([*robot.tools(options), FileTools, FinishTool])


def offered(robot: Robot, options: Options) -> Table:
    """The tools that a planner is told of, by name."""
    table = tool_table(robot, options)
    names = _OFFERED.get(options.policy_mode, listed(table))
    return {name: (table | CODE_TOOLS)[name] for name in names}


def listed(table: Table) -> Table:
    """Those of some tools that a model may be told of."""
    return {name: entry for name, entry in table.items() if entry[1].listed}
