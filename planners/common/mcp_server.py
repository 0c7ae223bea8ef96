"""The toolkit in the terms of the Model Context Protocol."""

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
"""What Claude Code and Codex put before the tools' names."""

# Claude Code would replace a long result with the path of a file that its model can't read.
_META = {"anthropic/maxResultSizeChars": 500_000}

Part = types.TextContent | types.ImageContent
OnCall = Callable[[types.CallToolRequestParams], Awaitable[types.CallToolResult]]


def make_server(schemas: Iterable[ToolSchema], on_call: OnCall, **settings: Any) -> Server[Any]:
    """A server that checks no arguments, so that a bad call reaches the gate like any other."""
    tools = [
        types.Tool(
            name=one.name, description=one.description, input_schema=one.parameters, _meta=_META
        )
        for one in schemas
    ]

    async def list_tools(_context: object, _request: object) -> types.ListToolsResult:
        return types.ListToolsResult(tools=tools)

    async def call(_context: object, request: types.CallToolRequestParams) -> types.CallToolResult:
        return await on_call(request)

    return Server(
        NAME, version=version("rpent-nb"), on_list_tools=list_tools, on_call_tool=call, **settings
    )


def parts(toolkit: PlannerToolkit, text: str, images: Mapping[str, Image]) -> list[Part]:
    """Text, then each image after its camera's name. This renders, so it may block."""
    content: list[Part] = [types.TextContent(text=text)]
    for image in toolkit.encode_images(images):
        data = base64.b64encode(image.data).decode()
        content.append(types.TextContent(text=f"{image.camera}:"))
        content.append(types.ImageContent(data=data, mime_type=image.media_type))
    return content


def answer(toolkit: PlannerToolkit, result: ToolResult) -> types.CallToolResult:
    """A call's result. It has no structured content, because with that Codex drops the images."""
    content = parts(toolkit, result.text, result.images)
    return types.CallToolResult(content=list(content), is_error=result.error is not None)


def refusal(text: str) -> types.CallToolResult:
    """The answer to a call that is not made."""
    return types.CallToolResult(content=[types.TextContent(text=text)], is_error=True)
