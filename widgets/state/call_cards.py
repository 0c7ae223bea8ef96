"""What a call's card says: the call, and the messages that went with it."""

import json
from collections.abc import Sequence
from typing import Any

from rpent_nb.record.trace import CallRecord
from rpent_nb.record.transcript import Message


class TranscriptIndex:
    """The transcript, sorted by call. Reading on costs only as much as has been added.

    Attributes:
        before: By a call's id, the prompts and replies that led to it.
        answer: By a call's id, what the model was told of it.
        tail: The latest run's messages that no call has followed.
        last: The latest run's last call.
    """

    def __init__(self) -> None:
        self.before: dict[int | None, list[Message]] = {}
        self.answer: dict[int | None, Message] = {}
        self.tail: list[Message] = []
        self.last: int | None = None
        self._after: dict[int | None, list[Message]] = {}
        self._read = 0

    def follow(self, messages: Sequence[Message]) -> None:
        """Read the messages that are new."""
        for message in messages[self._read :]:
            self._read += 1
            if message.role == "system":
                self._after[self.last], self.tail, self.last = self.tail, [message], None
            elif message.role == "tool":
                self.before[message.call], self.answer[message.call] = self.tail, message
                self.tail, self.last = [], message.call
            else:
                self.tail.append(message)

    def after(self, call: CallRecord, *, running: bool) -> list[Message]:
        """What was said after a call that was the last of its run."""
        return self.tail if call.id == self.last and not running else self._after.get(call.id, [])


def note(message: Message) -> dict[str, Any]:
    """A message other than a call's result."""
    kind = "person" if message.author else message.role
    return {
        "id": message.id,
        "kind": kind,
        "text": message.text,
        "reasoning": message.reasoning or "",
        "images": len(message.images),
    }


def card(n: int, call: CallRecord, story: TranscriptIndex, *, running: bool) -> dict[str, Any]:
    """A call. Its `result` is the very text that the model got, if a model made it."""
    before, answer = story.before.get(call.id, []), story.answer.get(call.id)
    after = story.after(call, running=running)
    return {
        "n": n,
        "tool": call.tool,
        "code": "" if call.is_cell else call.code[len(call.tool) :],
        "source": call.arguments["code"] if call.is_cell else None,
        "nested": call.cell is not None,
        "arguments": json.dumps(call.arguments, ensure_ascii=False),
        "proposed": None
        if call.proposed is None
        else json.dumps(call.proposed, ensure_ascii=False),
        "author": call.author,
        "outcome": call.outcome,
        "failed": call.result.error is not None,
        "facts": [_duration(call.duration_s), *_spent(before)],
        "before": [note(message) for message in before],
        "after": [{**note(message), "facts": _spent([message])} for message in after],
        "result": answer.text if answer else call.result.text,
        "tagged": call.id if getattr(call.result.images, "tags", None) else None,
        "answer": note(answer) if answer else None,
    }


def stamp(call: CallRecord, story: TranscriptIndex, *, running: bool) -> tuple[object, ...]:
    """What changes whenever a call's card does."""
    answer, after = story.answer.get(call.id), story.after(call, running=running)
    return call.rows, id(call.result), answer and len(answer.images), len(after)


def _duration(seconds: float) -> str:
    return f"{seconds * 1000:.0f} ms" if seconds < 1 else f"{seconds:.1f} s"


def _spent(messages: list[Message]) -> list[str]:
    if not (usages := [message.usage for message in messages if message.usage]):
        return []
    total = sum(usages[1:], usages[0])
    cost = "cost unknown" if total.cost is None else f"${total.cost:.4f}"
    return [f"{total.tokens.input:,} tokens in, {total.tokens.output:,} out", cost]
