"""Read a fork's history as a model is to see it again, whichever backend it came from."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import TypeVar

from rpent_nb.planners.online import Json
from rpent_nb.transcript import Message

T = TypeVar("T")

# What every provider takes as a call's id, and as a tool's name.
_ID, _NOT_IN_A_NAME = re.compile(r"[\w-]{1,40}", re.ASCII), re.compile(r"[^\w-]", re.ASCII)
_MAX_NAME_LENGTH = 50


@dataclass(frozen=True)
class PastCall:
    """A call that was answered, under an id and a name that any provider takes."""

    id: str
    tool: str
    result: Message

    @property
    def arguments(self) -> Json:
        """As the planner gave them."""
        return self.result.arguments or {}

    @property
    def failed(self) -> bool:
        """Whether the result is an error."""
        return bool(self.result.failed)


@dataclass
class PastReply:
    """A reply, with those of its calls that ran before the fork.

    Attributes:
        native: Its parts in the backend's own form, if this backend and model made it.
        then: What was said to the model after the results.
    """

    text: str = ""
    native: list[Json] | None = None
    calls: list[PastCall] = field(default_factory=list)
    then: list[Message] = field(default_factory=list)

    def fit(
        self, parts: Iterable[T], id_of: Callable[[T], str | None], write: Callable[[PastCall], T]
    ) -> list[T]:
        """Make a reply's parts hold exactly `calls`: drop any other call, and add the missing.

        Args:
            parts: In a backend's form.
            id_of: A part's id if it is a call, or else None.
            write: A call in that form.
        """
        missing = {call.id: call for call in self.calls}
        kept = []
        for part in parts:
            call_id = id_of(part)
            if call_id is None or missing.pop(call_id, None) is not None:
                kept.append(part)
        return [*kept, *map(write, missing.values())]


def replies(history: Sequence[Message], source: str) -> Iterator[PastReply]:
    """Group a history by reply. The first has nothing but `then`: the opening message.

    Args:
        history: That of the prompt bundle.
        source: The backend and the model that go on, as they name themselves in `Native`.
    """
    reply, reported_in = PastReply(), None
    taken: set[str] = set()
    for message in history:
        if message.role == "assistant":
            yield reply
            own = message.native if message.native and message.native.source == source else None
            reply, reported_in = PastReply(message.text, own.parts if own else None), message.run
        elif message.role == "tool":
            if reported_in != message.run:  # A planner that reports no turns: one call a reply.
                yield reply
                reply = PastReply()
            name = _NOT_IN_A_NAME.sub("_", message.tool or "_")[:_MAX_NAME_LENGTH]
            call_id = message.call_id or ""
            if not (reply.native and call_id) and (call_id in taken or not _ID.fullmatch(call_id)):
                call_id = f"call_rpent_{message.id}"
            taken.add(call_id)
            reply.calls.append(PastCall(call_id, name, message))
        else:
            reply.then.append(message)
    yield reply
