"""Expose the tools and their results through the Model Context Protocol (MCP)."""

import base64
from collections.abc import Awaitable, Callable, Iterable, Mapping
from typing import Any

from mcp import types
from mcp.server import Server

from rpent_nb._util.arrays import Image
from rpent_nb._util.versions import version
from rpent_nb.runner.planner_toolkit import PlannerToolkit
from rpent_nb.tools.result import ToolResult
from rpent_nb.tools.schema import ToolSchema

NAME = "rpent"
NAMESPACE = f"mcp__{NAME}"
"""The prefix that Claude Code and Codex add to the names of this server's tools."""

# Without this, Claude Code replaces a long result with the path of a file that its model can't
# read.
_META = {"anthropic/maxResultSizeChars": 500_000}

Part = types.TextContent | types.ImageContent
OnCall = Callable[[types.CallToolRequestParams], Awaitable[types.CallToolResult]]


def make_server(schemas: Iterable[ToolSchema], on_call: OnCall, **settings: Any) -> Server[Any]:
    """Return an MCP server that lists these tools and passes every call to `on_call`.

    The server validates no arguments, so a bad call reaches the dispatcher like any other.

    Args:
        schemas: The tools to list.
        on_call: Answers a call.
        **settings: Passed on to `mcp.server.Server`.
    """
    tools = [
        types.Tool(
            name=schema.name,
            description=schema.description,
            input_schema=schema.parameters,
            _meta=_META,
        )
        for schema in schemas
    ]

    async def list_tools(_context: object, _request: object) -> types.ListToolsResult:
        return types.ListToolsResult(tools=tools)

    async def call(_context: object, request: types.CallToolRequestParams) -> types.CallToolResult:
        return await on_call(request)

    return Server(
        NAME, version=version("rpent-nb"), on_list_tools=list_tools, on_call_tool=call, **settings
    )


def parts(toolkit: PlannerToolkit, text: str, images: Mapping[str, Image]) -> list[Part]:
    """Return MCP content: the text, then each camera's name and image. Rendering may block."""
    content: list[Part] = [types.TextContent(text=text)]
    for image in toolkit.encode_images(images):
        data = base64.b64encode(image.data).decode()
        content.append(types.TextContent(text=f"{image.camera}:"))
        content.append(types.ImageContent(data=data, mime_type=image.media_type))
    return content


def answer(toolkit: PlannerToolkit, result: ToolResult) -> types.CallToolResult:
    """Convert a tool result to an MCP result. Rendering its images may block.

    The result has no structured content, because Codex drops the images of one that does.
    """
    content = parts(toolkit, result.text, result.images)
    return types.CallToolResult(content=list(content), is_error=result.error is not None)


def refusal(text: str) -> types.CallToolResult:
    """Return the MCP error result for a call that was not run, with `text` as the reason."""
    return types.CallToolResult(content=[types.TextContent(text=text)], is_error=True)
