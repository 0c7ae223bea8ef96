"""Write a fork's history as a session that Claude Code resumes."""

import datetime
import json
import uuid
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from rpent_nb.planners.common import mcp_server
from rpent_nb.planners.common.history import AnsweredCall, Turn
from rpent_nb.planners.common.llm_defaults import Json
from rpent_nb.planners.common.messages_api import content_blocks, reply_blocks


@dataclass(frozen=True)
class SessionFile:
    """The text of a session, and the id of its last entry."""

    text: str
    last: str


def _reply(turn: Turn) -> Json:
    # Each native part is a block with its model. Thinking is resumed only under that model's name.
    parts = turn.native.parts if turn.native else []
    model = {"model": parts[0]["model"]} if parts else {}
    content = reply_blocks(turn, (part["block"] for part in parts), f"{mcp_server.NAMESPACE}__")
    return {"role": "assistant", "id": f"msg_{uuid.uuid4().hex}", **model, "content": content}


def _result(call: AnsweredCall) -> Json:
    result: Json = {"type": "tool_result", "tool_use_id": call.id}
    if call.native_result:
        return result | call.native_result
    if call.failed:
        return result | {"content": call.result.text, "is_error": True}
    return result | {"content": content_blocks(call.result)}


def _entry(message: Json) -> Json:
    return {"type": message["role"], "message": message}


def _entries(turns: Iterable[Turn]) -> Iterator[Json]:
    """Each message in the form that Claude Code first sent it in, since thinking is bound to it."""
    for turn in turns:
        if turn.has_reply:
            yield _entry(_reply(turn))
        yield from (_entry({"role": "user", "content": [_result(call)]}) for call in turn.calls)
        blocks = []
        for content in turn.then:
            if content.interrupts and turn.native:
                queued = {"type": "queued_command", "prompt": content.text, "commandMode": "prompt"}
                yield {"type": "attachment", "attachment": queued}
            else:
                blocks += content_blocks(content)
        if blocks:
            yield _entry({"role": "user", "content": blocks})


def session_file(turns: Iterable[Turn]) -> SessionFile:
    """A session that has these turns."""
    shared = {"sessionId": str(uuid.uuid4()), "isSidechain": False}
    now, parent, lines = datetime.datetime.now(datetime.UTC), None, []
    for index, entry in enumerate(_entries(turns)):
        place = {"uuid": str(uuid.uuid4()), "parentUuid": parent}
        time = (now + datetime.timedelta(milliseconds=index)).isoformat(timespec="milliseconds")
        lines.append(json.dumps({**shared, **place, "timestamp": time, **entry}))
        parent = place["uuid"]
    assert parent
    return SessionFile("\n".join(lines) + "\n", parent)
