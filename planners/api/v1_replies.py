"""Read the replies that the first release saved, which are in pydantic-ai's form."""

import itertools
from collections.abc import Sequence

from rpent_nb.planners.common.llm_defaults import Json
from rpent_nb.planners.common.replies import ModelCall, valid_arguments
from rpent_nb.record.transcript import Message


def upgrade(history: Sequence[Message], protocol: str) -> None:
    """Rewrite such replies, in a fork's copy of its history, as `protocol` has them."""
    convert = {"anthropic": _blocks, "openai": _items, "openai-chat": _message}[protocol]
    for native in filter(None, (message.native for message in history)):
        if native.source.startswith("api ") and native.parts and "parts" in native.parts[0]:
            native.parts = convert(native.parts[0]["parts"])


def _call(part: Json) -> ModelCall:
    return ModelCall.read(part["tool_call_id"], part["tool_name"], part.get("args"))


def _blocks(parts: Sequence[Json]) -> list[Json]:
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
    items: list[Json] = []
    for (kind, item_id), grouped in itertools.groupby(
        parts, lambda p: (p["part_kind"], p.get("id"))
    ):
        group, named = list(grouped), {"id": item_id} if item_id else {}
        if kind == "text":
            words = [{"type": "output_text", "text": part["content"]} for part in group]
            items.append({"type": "message", **named, "role": "assistant", "content": words})
        elif kind == "tool-call":
            for call in map(_call, group):
                function = {"name": call.tool, "arguments": call.arguments}
                items.append({"type": "function_call", **named, "call_id": call.id, **function})
        elif kind == "thinking" and named:
            summary = [
                {"type": "summary_text", "text": p["content"]} for p in group if p["content"]
            ]
            encrypted = {"encrypted_content": group[0].get("signature")}
            items.append({"type": "reasoning", **named, "summary": summary, **encrypted})
    return items


def _message(parts: Sequence[Json]) -> list[Json]:
    message: Json = {"role": "assistant", "content": None}
    for part in parts:
        if part["part_kind"] == "text":
            message["content"] = (message["content"] or "") + part["content"]
        elif part["part_kind"] == "tool-call":
            call = _call(part)
            function = {"name": call.tool, "arguments": valid_arguments(call.arguments)}
            entry = {"id": call.id, "type": "function", "function": function}
            message.setdefault("tool_calls", []).append(entry)
        elif part.get("id") in ("reasoning", "reasoning_content"):  # The field that it came in.
            message[part["id"]] = part["content"]
    return [message]
