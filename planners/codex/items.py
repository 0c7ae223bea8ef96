"""Write a fork's history as the items that a new Codex thread is given."""

import json
from collections.abc import Iterable, Iterator

from mcp import types

from rpent_nb.planner_toolkit import PlannerToolkit
from rpent_nb.planners import bridge, handover
from rpent_nb.planners.online import Json
from rpent_nb.prompt_bundle import PromptBundle


def data_url(image: types.ImageContent) -> str:
    """An image, as the Responses API takes it."""
    return f"data:{image.mime_type};base64,{image.data}"


def _content(parts: Iterable[bridge.Part]) -> list[Json]:
    return [
        {"type": "input_text", "text": part.text}
        if isinstance(part, types.TextContent)
        else {"type": "input_image", "image_url": data_url(part), "detail": "high"}
        for part in parts
    ]


def _call(call: handover.PastCall) -> Json:
    return {
        "type": "function_call",
        "call_id": call.id,
        "namespace": bridge.NAMESPACE,
        "name": call.tool,
        "arguments": json.dumps(call.arguments),
    }


def _reply(past: handover.PastReply) -> list[Json]:
    words = [{"type": "output_text", "text": past.text}]
    said: Json = {"type": "message", "role": "assistant", "content": words}
    items = past.native or ([said] if past.text else [])
    return past.fit(items, lambda i: i["call_id"] if i["type"] == "function_call" else None, _call)


def history_items(prompts: PromptBundle, toolkit: PlannerToolkit, source: str) -> Iterator[Json]:
    """The history, for the backend and model `source`."""
    for past in handover.replies(prompts.history, source):
        if past.text or past.calls:
            yield from _reply(past)
        for call in past.calls:
            output = _content(bridge.recall(toolkit, call.result))
            yield {"type": "function_call_output", "call_id": call.id, "output": output}
        for message in past.then:
            content = _content(bridge.recall(toolkit, message))
            yield {"type": "message", "role": "user", "content": content}
