"""Write a fork's history as a session that Claude Code resumes."""

import datetime
import json
import uuid
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from mcp import types

from rpent_nb.planner_toolkit import PlannerToolkit
from rpent_nb.planners import bridge, handover
from rpent_nb.planners.online import Json
from rpent_nb.prompt_bundle import PromptBundle


@dataclass(frozen=True)
class SessionFile:
    """The text of a session, and the id of its last entry."""

    text: str
    last: str


def blocks(parts: Iterable[bridge.Part]) -> list[Json]:
    """Text and images, as the Messages API has them."""
    return [
        {"type": "text", "text": part.text}
        if isinstance(part, types.TextContent)
        else {
            "type": "image",
            "source": {"type": "base64", "media_type": part.mime_type, "data": part.data},
        }
        for part in parts
    ]


def _call(call: handover.PastCall) -> Json:
    name = f"{bridge.NAMESPACE}__{call.tool}"
    return {"type": "tool_use", "id": call.id, "name": name, "input": call.arguments}


def _reply(past: handover.PastReply) -> Json:
    # Each native part is a block with its model. Thinking is resumed only under that model's name.
    model = {"model": past.native[0]["model"]} if past.native else {}
    text: list[Json] = [{"type": "text", "text": past.text}] if past.text.strip() else []
    parts = [part["block"] for part in past.native or ()] or text
    content = past.fit(parts, lambda p: p["id"] if p["type"] == "tool_use" else None, _call)
    return {"role": "assistant", "id": f"msg_{uuid.uuid4().hex}", **model, "content": content}


def _messages(prompts: PromptBundle, toolkit: PlannerToolkit, source: str) -> Iterator[Json]:
    for past in handover.replies(prompts.history, source):
        if past.text.strip() or past.calls:
            yield _reply(past)
        for call in past.calls:
            result: Json = {"type": "tool_result", "tool_use_id": call.id}
            if call.failed:
                result |= {"content": call.result.text, "is_error": True}
            else:
                result |= {"content": blocks(bridge.recall(toolkit, call.result))}
            yield {"role": "user", "content": [result]}
        for message in past.then:
            yield {"role": "user", "content": blocks(bridge.recall(toolkit, message))}


def session_file(prompts: PromptBundle, toolkit: PlannerToolkit, source: str) -> SessionFile:
    """The history, for the backend and model `source`."""
    shared = {"sessionId": str(uuid.uuid4()), "isSidechain": False}
    now, parent, lines = datetime.datetime.now(datetime.UTC), None, []
    for index, message in enumerate(_messages(prompts, toolkit, source)):
        entry = {"type": message["role"], "uuid": str(uuid.uuid4()), "parentUuid": parent}
        time = (now + datetime.timedelta(milliseconds=index)).isoformat(timespec="milliseconds")
        lines.append(json.dumps({**shared, **entry, "timestamp": time, "message": message}))
        parent = entry["uuid"]
    assert parent
    return SessionFile("\n".join(lines) + "\n", parent)
