"""Build the data of the trace's cards, each a call with its messages. `front/card.js` shows it."""

import json
from collections.abc import Sequence
from typing import Any

from rpent_nb.record.trace import CallRecord
from rpent_nb.record.transcript import Message


class TranscriptIndex:
    """The transcript's messages, grouped by the call that they belong to.

    Attributes:
        before: By a call's id, the prompts and replies that led to it.
        answer: By a call's id, the message that gave the model its result.
        tail: The latest run's messages that no call has followed yet.
        last: The id of the latest run's last call, or None if it has made none.
    """

    def __init__(self) -> None:
        self.before: dict[int | None, list[Message]] = {}
        self.answer: dict[int | None, Message] = {}
        self.tail: list[Message] = []
        self.last: int | None = None
        self._after: dict[int | None, list[Message]] = {}
        self._read_count = 0

    def follow(self, messages: Sequence[Message]) -> None:
        """Index the messages that have been added to the transcript since the last time."""
        for message in messages[self._read_count :]:
            self._read_count += 1
            if message.role == "system":
                # A system prompt begins a new run.
                self._after[self.last] = self.tail
                self.tail = [message]
                self.last = None
            elif message.role == "tool":
                self.before[message.call] = self.tail
                self.answer[message.call] = message
                self.tail = []
                self.last = message.call
            else:
                self.tail.append(message)

    def after(self, call: CallRecord, *, running: bool) -> list[Message]:
        """Return the messages that followed a call, if it was the last of a run that has ended."""
        return self.tail if call.id == self.last and not running else self._after.get(call.id, [])


def message_data(message: Message) -> dict[str, Any]:
    """Return what the page shows of a message."""
    kind = "person" if message.author else message.role
    return {
        "id": message.id,
        "kind": kind,
        "text": message.text,
        "reasoning": message.reasoning or "",
        "images": len(message.images),
    }


def card(n: int, call: CallRecord, transcript: TranscriptIndex, *, running: bool) -> dict[str, Any]:
    """Return what the page shows of call number `n`.

    If a model made the call, the card's `result` is exactly the text that the model got.
    """
    before, answer = transcript.before.get(call.id, []), transcript.answer.get(call.id)
    after = transcript.after(call, running=running)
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
        "facts": [_duration(call.duration_s), *_usage(before)],
        "before": [message_data(message) for message in before],
        "after": [{**message_data(message), "facts": _usage([message])} for message in after],
        "result": answer.text if answer else call.result.text,
        "labelled": call.id if getattr(call.result.images, "labels", None) else None,
        "answer": message_data(answer) if answer else None,
    }


def card_version(
    call: CallRecord, transcript: TranscriptIndex, *, running: bool
) -> tuple[object, ...]:
    """Return a cheap value that changes whenever a call's card does."""
    answer, after = transcript.answer.get(call.id), transcript.after(call, running=running)
    return call.rows, id(call.result), answer and len(answer.images), len(after)


def _duration(seconds: float) -> str:
    return f"{seconds * 1000:.0f} ms" if seconds < 1 else f"{seconds:.1f} s"


def _usage(messages: list[Message]) -> list[str]:
    """Return the tokens and the cost of some messages, as text."""
    if not (usages := [message.usage for message in messages if message.usage]):
        return []
    total = sum(usages[1:], usages[0])
    cost = "cost unknown" if total.cost is None else f"${total.cost:.4f}"
    return [f"{total.tokens.input:,} tokens in, {total.tokens.output:,} out", cost]
