"""A request that the scripted server received, with one view of all three protocols."""

import base64
import itertools
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, Literal

Protocol = Literal["anthropic", "openai", "openai-chat"]

_MCP_PREFIX = re.compile(r"^mcp__\w+?__")


def _objects(value: Any) -> Iterator[dict[str, Any]]:
    """Yield every dict in a JSON value, at any depth."""
    if isinstance(value, dict):
        yield value
        value = list(value.values())
    if isinstance(value, list):
        for item in value:
            yield from _objects(item)


def _text(content: Any) -> str:
    if isinstance(content, str):
        return content
    return "\n".join(part["text"] for part in _objects(content) if "text" in part)


@dataclass(frozen=True, repr=False)
class Request:
    """One request to a `ScriptedServer`. Its properties read the same in every protocol.

    Attributes:
        protocol: `anthropic` (Messages), `openai` (Responses) or `openai-chat` (Chat Completions),
            named like the `--model` prefix that speaks it.
        body: The parsed JSON body.
        headers: The headers that choose the API's version and features, by lower-case name.
    """

    protocol: Protocol
    body: dict[str, Any]
    headers: dict[str, str] = field(default_factory=dict, compare=False)

    @property
    def model(self) -> str:
        """The name of the model that the request asks for."""
        return self.body["model"]

    @property
    def messages(self) -> list[dict[str, Any]]:
        """The conversation, in the protocol's own form."""
        items = self.body.get("messages") or self.body.get("input") or []
        return [{"role": "user", "content": items}] if isinstance(items, str) else items

    @property
    def system(self) -> str:
        """The system prompt."""
        roles = ("system", "developer")
        inline = [m.get("content") for m in self.messages if m.get("role") in roles]
        parts = [self.body.get("system"), self.body.get("instructions"), *inline]
        return "\n".join(_text(part) for part in parts if part)

    @property
    def user_texts(self) -> list[str]:
        """Each piece of text in the user's messages, apart from tool results."""
        texts = []
        for message in self.messages:
            if message.get("role") != "user":
                continue
            if isinstance(message["content"], str):
                texts.append(message["content"])
            else:
                texts += [part["text"] for part in message["content"] if "text" in part]
        return texts

    @property
    def tools(self) -> dict[str, Any]:
        """The JSON schema of each offered tool's arguments, by the tool's name."""
        return {
            name: tool.get("input_schema", tool.get("parameters"))
            for name, tool in self.advertised.items()
        }

    @property
    def advertised(self) -> dict[str, dict[str, Any]]:
        """Each tool's definition as it was sent, plus any `namespace`, by unprefixed name.

        An MCP prefix such as `mcp__server__` is removed from the key, and kept in the definition.
        """
        extra = (m["tools"] for m in self.messages if m.get("type") == "additional_tools")
        tools = []
        for tool in itertools.chain(self.body.get("tools") or (), *extra):
            if tool.get("type") == "namespace":
                tools += [{**inner, "namespace": tool["name"]} for inner in tool["tools"]]
            else:
                tools.append(tool.get("function", tool))
        return {_MCP_PREFIX.sub("", tool.get("name") or tool["type"]): tool for tool in tools}

    @property
    def tool_results(self) -> list[str]:
        """The text of every tool result so far."""
        return [
            _text(item.get("output", item.get("content")))
            for item in _objects(self.messages)
            if item.get("type") in ("tool_result", "function_call_output")
            or item.get("role") == "tool"
        ]

    @property
    def images(self) -> list[bytes]:
        """The file contents of every image in the conversation."""
        found = []
        for item in _objects(self.messages):
            if item.get("type") == "image":
                found.append(item["source"]["data"])
            elif item.get("type") in ("input_image", "image_url"):
                url = item["image_url"]
                found.append((url if isinstance(url, str) else url["url"]).partition(",")[2])
        return [base64.b64decode(data) for data in found]

    def __repr__(self) -> str:
        return (
            f"<Request {self.protocol}: {len(self.messages)} messages, {len(self.images)} images>"
        )
