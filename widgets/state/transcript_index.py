"""Group a transcript's messages by the call that they belong to."""

from collections.abc import Mapping, Sequence

from rpent_nb.record.trace import CallRecord
from rpent_nb.record.transcript import Message


class TranscriptIndex:
    """Follows a growing transcript, and says which messages go before and after each call.

    Attributes:
        answer: By a call's id, the message that gave the model its result.
    """

    def __init__(self) -> None:
        self.answer: dict[int | None, Message] = {}
        self._before: dict[int | None, list[Message]] = {}
        self._since_answer: dict[int | None, list[Message]] = {}  # By run.
        self._last_answer: dict[int | None, int] = {}  # By run.
        self._last_call: dict[int | None, CallRecord] = {}  # By run. It may be a cell's.
        self._message_count = self._call_count = 0

    def follow(self, messages: Sequence[Message], calls: Mapping[int, CallRecord]) -> None:
        """Index the messages, and the calls of every branch, that are new since the last time."""
        if len(calls) != self._call_count:
            for call in list(calls.values())[self._call_count :]:
                self._call_count += 1
                self._last_call[call.run] = call
        for message in messages[self._message_count :]:
            self._message_count += 1
            if message.role == "tool":
                self._before[message.call] = self._since_answer.pop(message.run, [])
                self.answer[message.call] = message
                self._last_answer[message.run] = message.id
            else:
                self._since_answer.setdefault(message.run, []).append(message)

    def before(self, call: CallRecord) -> list[Message]:
        """Return the prompts and replies that led to a call, even if it has no result yet."""
        if call.id == self._unanswered(call.run):
            return self._since_answer.get(call.run, [])
        return self._before.get(call.id, [])

    def tail(self, run: int | None) -> list[Message]:
        """Return a run's messages that no call has followed."""
        return [] if self._unanswered(run) is not None else self._since_answer.get(run, [])

    def last_call(self, run: int | None) -> int | None:
        """Return the id of the last call that a run or its code made, or None if there is none."""
        return call.id if run and (call := self._last_call.get(run)) else None

    def tail_begins(self, run: int) -> int:
        """Return the least id that a message of a run's `tail` may have, now or later."""
        if self._unanswered(run) is not None and (leading := self._since_answer.get(run)):
            return leading[-1].id + 1
        return self._last_answer.get(run, -1) + 1

    def _unanswered(self, run: int | None) -> int | None:
        """Return the id of a run's last call if it has no result, as a running cell has not."""
        if not run or (call := self._last_call.get(run)) is None:
            return None
        asked = call.id if call.cell is None else call.cell
        return None if asked in self.answer else asked
