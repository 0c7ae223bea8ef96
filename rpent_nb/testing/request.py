"""A request that the scripted server received, readable alike in all three protocols."""

import base64
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Literal

Protocol = Literal["anthropic", "openai", "openai-chat"]


def _objects(value: Any) -> Iterator[dict[str, Any]]:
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
    """One request. `protocol` is named like the `--model` prefix that speaks it."""

    protocol: Protocol
    body: dict[str, Any]

    @property
    def messages(self) -> list[dict[str, Any]]:
        """The conversation, in the protocol's own form."""
        items = self.body.get("messages") or self.body.get("input") or []
        return [{"role": "user", "content": items}] if isinstance(items, str) else items

    @property
    def system(self) -> str:
        """The system prompt."""
        inline = [m["content"] for m in self.messages if m.get("role") in ("system", "developer")]
        parts = [self.body.get("system"), self.body.get("instructions"), *inline]
        return "\n".join(_text(part) for part in parts if part)

    @property
    def tools(self) -> dict[str, Any]:
        """The JSON schema of each advertised tool, by name."""
        tools = (tool.get("function", tool) for tool in self.body.get("tools", ()))
        return {tool["name"]: tool.get("input_schema", tool.get("parameters")) for tool in tools}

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
