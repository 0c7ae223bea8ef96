"""How a tool is declared: its definition, schema, context and result, and `robo`.

The names here load on first use, because the sandbox imports this package and has no pydantic.
`tool` and `Reply` are the first release's names for `tool_method` and `ToolOutput`.
"""

from typing import TYPE_CHECKING

from rpent_nb._moved import forward

if TYPE_CHECKING:
    from rpent_nb.tools.definition import Number, Tool, ToolGroup, ToolOutput, tool_method

    Reply = ToolOutput
    tool = tool_method
else:
    __getattr__ = forward(__name__)

__all__ = ["Number", "Reply", "Tool", "ToolGroup", "ToolOutput", "tool", "tool_method"]
