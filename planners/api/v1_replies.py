"""Convert the model replies in runs saved by the first release, which used pydantic-ai's format."""

import itertools
from collections.abc import Sequence

from rpent_nb.planners.common.llm_defaults import Json
from rpent_nb.planners.common.replies import ModelCall, valid_arguments
from rpent_nb.record.transcript import Message


def upgrade(history: Sequence[Message], protocol: str) -> None:
    """Convert the history's replies from pydantic-ai's format to a provider's, in place.

    Args:
        history: A fork's own copy of its history. Replies in other formats are left alone.
        protocol: `anthropic`, `openai` or `openai-chat`.
    """
    convert = {"anthropic": _blocks, "openai": _items, "openai-chat": _message}[protocol]
    for native in filter(None, (message.native for message in history)):
        if native.source.startswith("api ") and native.parts and "parts" in native.parts[0]:
            native.parts = convert(native.parts[0]["parts"])


def _call(part: Json) -> ModelCall:
    return ModelCall.read(part["tool_call_id"], part["tool_name"], part.get("args"))


def _blocks(parts: Sequence[Json]) -> list[Json]:
    """Convert a reply to content blocks of the Messages API."""
    blocks: list[Json] = []
    for part in parts:
        if part["part_kind"] == "text":
            blocks.append({"type": "text", "text": part["content"]})
        elif part["part_kind"] == "tool-call":
            call = _call(part)
            blocks.append(
                {"type": "tool_use", "id": call.id, "name": call.tool, "input": call.parsed}
            )
        elif part.get("id") == "redacted_thinking":
            blocks.append({"type": "redacted_thinking", "data": part["signature"]})
        elif part["part_kind"] == "thinking":
            signature = part.get("signature", "")
            blocks.append({"type": "thinking", "thinking": part["content"], "signature": signature})
    return blocks


def _items(parts: Sequence[Json]) -> list[Json]:
    """Convert a reply to items of the Responses API."""
    items: list[Json] = []
    for (kind, item_id), grouped in itertools.groupby(
        parts, lambda p: (p["part_kind"], p.get("id"))
    ):
        group = list(grouped)
        id_field = {"id": item_id} if item_id else {}
        if kind == "text":
            content = [{"type": "output_text", "text": part["content"]} for part in group]
            items.append({"type": "message", **id_field, "role": "assistant", "content": content})
        elif kind == "tool-call":
            for call in map(_call, group):
                function = {"name": call.tool, "arguments": call.arguments}
                items.append({"type": "function_call", **id_field, "call_id": call.id, **function})
        elif kind == "thinking" and id_field:
            summary = [
                {"type": "summary_text", "text": p["content"]} for p in group if p["content"]
            ]
            encrypted = {"encrypted_content": group[0].get("signature")}
            items.append({"type": "reasoning", **id_field, "summary": summary, **encrypted})
    return items


def _message(parts: Sequence[Json]) -> list[Json]:
    """Convert a reply to one Chat Completions message."""
    message: Json = {"role": "assistant", "content": None}
    for part in parts:
        if part["part_kind"] == "text":
            message["content"] = (message["content"] or "") + part["content"]
        elif part["part_kind"] == "tool-call":
            call = _call(part)
            function = {"name": call.tool, "arguments": valid_arguments(call.arguments)}
            entry = {"id": call.id, "type": "function", "function": function}
            message.setdefault("tool_calls", []).append(entry)
        # The part's id names the field that the reasoning arrived in.
        elif part.get("id") in ("reasoning", "reasoning_content"):
            message[part["id"]] = part["content"]
    return [message]
