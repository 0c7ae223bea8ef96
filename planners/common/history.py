"""A protocol-neutral conversation: a list of turns, which each backend serializes its own way."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from rpent_nb.planners.common.llm_defaults import Json
from rpent_nb.record.transcript import EncodedImage, Message, ProviderReply
from rpent_nb.runner.planner_toolkit import PlannerToolkit

NOT_RUN = '{"error": "This call did not run: the episode was forked before it."}'

_INVALID_NAME_CHARACTER = re.compile(r"[^\w-]", re.ASCII)
_MAX_NAME_LENGTH = 50


@dataclass
class Content:
    """The text and images of one user message or tool result.

    Attributes:
        was_pruned: Whether images were removed from it to fit a limit.
        interrupts: Whether a person sent it while the previous reply's calls were running.
    """

    text: str
    images: list[EncodedImage] = field(default_factory=list)
    was_pruned: bool = False
    interrupts: bool = False

    @property
    def caption(self) -> str:
        """The text to send, with a note at the end if images were pruned."""
        return f"{self.text} [older images removed]" if self.was_pruned else self.text


@dataclass
class AnsweredCall:
    """A tool call that the model made, together with its result.

    Attributes:
        id: The call's id, as it is sent to the provider.
        failed: Whether the result is an error.
        native_result: The result in an agent SDK's own format, if the agent answered the call
            itself.
    """

    id: str
    tool: str
    arguments: Json
    result: Content
    failed: bool = False
    native_result: Json | None = None


@dataclass
class Turn:
    """One model reply, the results of its calls, and the user messages that followed.

    Attributes:
        text: The reply's message.
        native: The reply as its provider sent it, or None if it came from another model or can't be
            sent back.
        calls: The reply's calls, with their results.
        then: The user messages after the results.
        keeps_reasoning: False once the provider would reject the reasoning in `native`.
    """

    text: str = ""
    native: ProviderReply | None = None
    calls: list[AnsweredCall] = field(default_factory=list)
    then: list[Content] = field(default_factory=list)
    keeps_reasoning: bool = True

    @property
    def has_reply(self) -> bool:
        """Whether the turn has a reply to send back. Providers reject a blank one."""
        return bool(self.text.strip() or self.calls)

    def user_messages(self) -> Iterator[Content]:
        """Yield the user messages after the tool results: the results' images, then `then`.

        This is for protocols whose tool results can't contain images.
        """
        for number, call in enumerate(self.calls, 1):
            if call.result.images or call.result.was_pruned:
                text = f"The images after {call.tool} (call {number} of your reply)."
                yield Content(text, call.result.images, call.result.was_pruned)
        yield from self.then

    def with_answered_calls(
        self, parts: Iterable[Json], write: Callable[[AnsweredCall], Json]
    ) -> list[Json]:
        """Return a reply's parts with exactly the calls in `calls`, so that each has a result.

        Any other call is dropped, and missing ones are appended. Parts that are not calls are kept.

        Args:
            parts: The reply's parts, in any backend's format.
            write: Serializes a call in that format.
        """
        missing = list(self.calls)
        kept = []
        for part in parts:
            call_id = call_id_of(part)
            if answered := next((call for call in missing if call.id == call_id), None):
                missing.remove(answered)
            if answered or call_id is None:
                kept.append(part)
        return [*kept, *map(write, missing)]


def call_id_of(part: Json) -> str | None:
    """Return the call id of a reply's part in any protocol, or None if it is not a tool call."""
    if part.get("type") == "function_call":
        return part["call_id"]
    return part["id"] if part.get("type") == "tool_use" or "function" in part else None


def portable_name(tool: str) -> str:
    """Return a tool name that every provider accepts in history, even if a model made it up."""
    return _INVALID_NAME_CHARACTER.sub("_", tool or "_")[:_MAX_NAME_LENGTH]


def portable_id(number: int) -> str:
    """Return a call id that every provider accepts. Mistral requires nine letters or digits."""
    return f"rp{number:07}"


def read_turns(history: Sequence[Message], source: str, toolkit: PlannerToolkit) -> list[Turn]:
    """Group a fork's transcript into turns, one for each model reply.

    Args:
        history: The prompt bundle's `history`.
        source: The planner and model that continue the run, spelled as in `ProviderReply.source`.
            Only replies from the same source keep their native format.
        toolkit: The run's toolkit, which supplies the messages' images.

    Returns:
        At least one turn. The first has no reply, only the opening message.
    """
    turns = [Turn()]
    last_reply_run = None
    for message in history:
        native = message.native if message.native and message.native.source == source else None
        if message.role == "assistant":
            turns.append(Turn(message.text, native))
            last_reply_run = message.run
            continue
        if message.role == "tool" and last_reply_run != message.run:
            # If a planner reports no turns, each of its calls counts as a reply.
            turns.append(Turn())
        turn = turns[-1]
        content = Content(message.text, toolkit.recall_images(message))
        if message.role == "tool":
            call_id = message.call_id if turn.native and message.call_id else None
            tool = portable_name(message.tool or "")
            arguments = message.arguments or {}
            call_id = call_id or portable_id(message.id)
            turn.calls.append(AnsweredCall(call_id, tool, arguments, content, bool(message.failed)))
        elif native and turn.native and message.call_id:
            result = native.parts[0]
            turn.calls.append(AnsweredCall(message.call_id, "", {}, content, native_result=result))
        else:
            in_same_run = bool(turn.calls) and last_reply_run == message.run
            content.interrupts = in_same_run and message.author == "person"
            turn.then.append(content)
    for turn in turns:
        _answer_unrun_calls(turn)
    return turns


def _answer_unrun_calls(turn: Turn) -> None:
    """Give a `NOT_RUN` result to each call that a fork in the middle of a reply left out.

    This applies only to a reply with bound reasoning, which must be sent back whole.
    """
    if not (turn.native and turn.native.prefix and turn.calls):
        return
    order = list(_call_ids(turn.native.parts))
    answered = {call.id for call in turn.calls}
    for call_id in order:
        if call_id not in answered:
            turn.calls.append(AnsweredCall(call_id, "", {}, Content(NOT_RUN), failed=True))
    turn.calls.sort(key=lambda call: order.index(call.id) if call.id in order else len(order))


def _call_ids(parts: Iterable[Any]) -> Iterator[str]:
    for part in parts:
        for inner in part.get("tool_calls") or [part.get("block", part)]:
            if call_id := call_id_of(inner):
                yield call_id
