"""Convert a fork's history to a session file that Claude Code can resume."""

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
    """A Claude Code session, ready to be written to disk.

    Attributes:
        text: The file's contents, as JSON Lines.
        last: The id of its last entry.
    """

    text: str
    last: str


def _reply(turn: Turn) -> Json:
    # Each native part holds a block and the name of its model. Claude Code resumes thinking only if
    # the message has that name.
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
    """Yield each message as Claude Code originally sent it, because thinking is bound to that."""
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
    """Return a session with these turns, which must hold at least one message."""
    shared = {"sessionId": str(uuid.uuid4()), "isSidechain": False}
    now = datetime.datetime.now(datetime.UTC)
    parent = None
    lines = []
    for index, entry in enumerate(_entries(turns)):
        ids = {"uuid": str(uuid.uuid4()), "parentUuid": parent}
        timestamp = (now + datetime.timedelta(milliseconds=index)).isoformat(
            timespec="milliseconds"
        )
        lines.append(json.dumps({**shared, **ids, "timestamp": timestamp, **entry}))
        parent = ids["uuid"]
    assert parent
    return SessionFile("\n".join(lines) + "\n", parent)
