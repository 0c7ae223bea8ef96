"""A conversation as a list of turns, which each backend writes in its own protocol."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from rpent_nb.planners.common.llm_defaults import Json
from rpent_nb.record.transcript import EncodedImage, Message, ProviderReply
from rpent_nb.runner.planner_toolkit import PlannerToolkit

NOT_RUN = '{"error": "This call did not run: the episode was forked before it."}'

_NOT_IN_A_NAME = re.compile(r"[^\w-]", re.ASCII)
_MAX_NAME_LENGTH = 50


@dataclass
class Content:
    """Text and images for the model.

    Attributes:
        was_pruned: Whether images have been taken out of it.
        interrupts: Whether a person said it while the reply's calls were being made.
    """

    text: str
    images: list[EncodedImage] = field(default_factory=list)
    was_pruned: bool = False
    interrupts: bool = False

    @property
    def caption(self) -> str:
        """The text, which says so if images have been taken out."""
        return f"{self.text} [older images removed]" if self.was_pruned else self.text


@dataclass
class AnsweredCall:
    """A call and its result.

    Attributes:
        native_result: The result in an agent's own form, if that agent answered the call itself.
    """

    id: str
    tool: str
    arguments: Json
    result: Content
    failed: bool = False
    native_result: Json | None = None


@dataclass
class Turn:
    """A reply, the results of its calls, and what the model was told after them.

    Attributes:
        native: The reply as its provider sent it, if that same model is being asked.
        keeps_reasoning: False once the provider would refuse the reasoning in `native`.
    """

    text: str = ""
    native: ProviderReply | None = None
    calls: list[AnsweredCall] = field(default_factory=list)
    then: list[Content] = field(default_factory=list)
    keeps_reasoning: bool = True

    @property
    def has_reply(self) -> bool:
        """Whether there is a reply to send back. Providers refuse one that is blank."""
        return bool(self.text.strip() or self.calls)

    def user_messages(self) -> Iterator[Content]:
        """What follows the results, in protocols whose tool results can't hold images."""
        for number, call in enumerate(self.calls, 1):
            if call.result.images or call.result.was_pruned:
                text = f"The images after {call.tool} (call {number} of your reply)."
                yield Content(text, call.result.images, call.result.was_pruned)
        yield from self.then

    def with_answered_calls(
        self, parts: Iterable[Json], write: Callable[[AnsweredCall], Json]
    ) -> list[Json]:
        """Make a reply's parts hold exactly `calls`: drop any other call, and add the missing.

        Args:
            parts: In any backend's form.
            write: Writes a call in that form.
        """
        missing, kept = list(self.calls), []
        for part in parts:
            call_id = call_id_of(part)
            if answered := next((call for call in missing if call.id == call_id), None):
                missing.remove(answered)
            if answered or call_id is None:
                kept.append(part)
        return [*kept, *map(write, missing)]


def call_id_of(part: Json) -> str | None:
    """The id of a part of a reply in any protocol, or None if that part is no call."""
    if part.get("type") == "function_call":
        return part["call_id"]
    return part["id"] if part.get("type") == "tool_use" or "function" in part else None


def portable_name(tool: str) -> str:
    """A tool's name as every provider takes it back, whatever a model made up."""
    return _NOT_IN_A_NAME.sub("_", tool or "_")[:_MAX_NAME_LENGTH]


def portable_id(number: int) -> str:
    """A call id that every provider takes. Mistral is the strictest: nine letters or digits."""
    return f"rp{number:07}"


def read_turns(history: Sequence[Message], source: str, toolkit: PlannerToolkit) -> list[Turn]:
    """Group a fork's history by reply. The first turn has nothing but the opening message.

    Args:
        history: That of the prompt bundle.
        source: The backend and the model that go on, as they name themselves in `ProviderReply`.
        toolkit: Gives the images.
    """
    turns, reported_in = [Turn()], None
    for message in history:
        own = message.native if message.native and message.native.source == source else None
        if message.role == "assistant":
            turns.append(Turn(message.text, own))
            reported_in = message.run
            continue
        if message.role == "tool" and reported_in != message.run:
            turns.append(Turn())  # A planner that reports no turns makes one call a reply.
        turn, content = turns[-1], Content(message.text, toolkit.recall_images(message))
        if message.role == "tool":
            call_id = message.call_id if turn.native and message.call_id else None
            tool, arguments = portable_name(message.tool or ""), message.arguments or {}
            call_id = call_id or portable_id(message.id)
            turn.calls.append(AnsweredCall(call_id, tool, arguments, content, bool(message.failed)))
        elif own and turn.native and message.call_id:
            result = own.parts[0]
            turn.calls.append(AnsweredCall(message.call_id, "", {}, content, native_result=result))
        else:
            in_same_run = bool(turn.calls) and reported_in == message.run
            content.interrupts = in_same_run and message.author == "person"
            turn.then.append(content)
    for turn in turns:
        _answer_the_rest(turn)
    return turns


def _answer_the_rest(turn: Turn) -> None:
    """A fork may fall inside a reply. One with bound reasoning must still go back whole."""
    if not (turn.native and turn.native.prefix and turn.calls):
        return
    order, answered = list(_call_ids(turn.native.parts)), {call.id for call in turn.calls}
    for call_id in order:
        if call_id not in answered:
            turn.calls.append(AnsweredCall(call_id, "", {}, Content(NOT_RUN), failed=True))
    turn.calls.sort(key=lambda call: order.index(call.id) if call.id in order else len(order))


def _call_ids(parts: Iterable[Any]) -> Iterator[str]:
    for part in parts:
        for inner in part.get("tool_calls") or [part.get("block", part)]:
            if call_id := call_id_of(inner):
                yield call_id
