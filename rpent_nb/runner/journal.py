"""Keep what a run's planner has reported, so that the run can be rebuilt without its model.

A sweep keeps this journal outside the worker. If the worker dies, another one makes the same
reports and calls on a new episode, which gives the same run directory. The planner then goes on
from that conversation, as it does in a fork.
"""

from __future__ import annotations

import dataclasses
import json
import threading
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, Literal

import xxhash
from pydantic import BaseModel

from rpent_nb._util.sanitize import to_jsonable
from rpent_nb.episode.episode import Episode
from rpent_nb.errors import pluralize
from rpent_nb.record.run_record import Usage
from rpent_nb.record.transcript import ProviderReply, RequestedCall, conversation_up_to
from rpent_nb.runner.prompts import PromptBundle
from rpent_nb.runner.run_state import RunState

if TYPE_CHECKING:
    from rpent_nb.runner.planner_toolkit import PlannerToolkit

JournalKind = Literal[
    "turn",
    "call",
    "images",
    "prompt",
    "retry",
    "total",
    "model",
    "host",
    "compaction",
    "warning",
    "handover",
]


class JournalEntry(BaseModel, frozen=True):
    """One thing that a planner did through its toolkit.

    Attributes:
        index: Its place in the journal. It replaces any earlier entries from that place on.
        kind: What it did. `handover` is where a planner took over a rebuilt run.
        values: The arguments that it gave, with keys masked.
        elapsed_s: The run's clock at that moment.
        state: For a `turn`, a hash of the robot's state, which the reply is an answer to.
    """

    index: int
    kind: JournalKind
    values: dict[str, Any]
    elapsed_s: float
    state: str | None = None


def usage_in(entries: Sequence[JournalEntry]) -> Usage:
    """Return the tokens and cost of the replies that some entries have paid for."""
    given = (entry.values.get("usage") for entry in entries if entry.kind in ("turn", "handover"))
    return sum((Usage.model_validate(usage) for usage in given if usage), Usage(cost=0))


class RunJournal:
    """Passes on a run's entries as they happen, and plays those of an earlier try.

    Args:
        episode: The run's episode.
        run_state: The run's state.
        earlier: The entries of the try that was cut short, if there was one.
        write: Takes each new entry, before the simulator thread has seen it.
    """

    def __init__(
        self,
        episode: Episode,
        run_state: RunState,
        earlier: Sequence[JournalEntry],
        write: Callable[[JournalEntry], None],
    ) -> None:
        self._episode, self._run_state = episode, run_state
        self._earlier, self._write = earlier, write
        self._lock = threading.Lock()
        self._count = 0
        self._is_playing = False

    def add(self, kind: JournalKind, values: dict[str, Any]) -> None:
        """Add an entry. Any thread may call this."""
        if self._is_playing:
            return
        state = self._state_hash() if kind == "turn" else None
        values, elapsed_s = self._savable(values), self._run_state.clock.elapsed_s
        with self._lock:
            self._write(
                JournalEntry(
                    index=self._count, kind=kind, values=values, elapsed_s=elapsed_s, state=state
                )
            )
            self._count += 1

    def catch_up(self, toolkit: PlannerToolkit, prompts: PromptBundle) -> PromptBundle:
        """Do again what the earlier try did, and return the prompts for the planner to go on with.

        Raises:
            RunEnded: If the run ends on the way.
        """
        entries, self._earlier = self._earlier, ()
        if not any(entry.kind == "turn" for entry in entries):
            return prompts
        messages = self._episode.transcript.messages
        message_count = len(messages)
        played = self._play(toolkit, entries[: _usable_length(entries, toolkit)])
        self._count = len(played)
        toolkit.log(f"rebuilt the run up to call {len(self._episode.branch)}, from its journal")
        # Replies that could not be used have been paid for all the same.
        handover = {"usage": usage_in(entries[len(played) :]).model_dump()}
        self.add("handover", handover)
        self._apply(toolkit, "handover", handover)
        for call in _calls_left(played):
            if call.tool in toolkit.tools:
                arguments = call.unparsed_arguments or call.arguments or {}
                toolkit.dispatch_raw(call.tool, arguments, call.call_id)
        toolkit.begin_turn()
        if len(messages) == message_count:
            return prompts
        history = conversation_up_to(messages, len(messages) - 1)
        return dataclasses.replace(prompts, history=tuple(history))

    def _play(
        self, toolkit: PlannerToolkit, entries: Sequence[JournalEntry]
    ) -> Sequence[JournalEntry]:
        """Play entries for as long as the robot does as it did before, and return those."""
        self._is_playing = True
        try:
            for count, entry in enumerate(entries):
                if entry.state not in (None, self._state_hash()):
                    lost = sum(later.kind == "turn" for later in entries[count:])
                    toolkit.warn(
                        "A run that was cut short went otherwise when its calls were made again, "
                        "so the model was asked again from there."
                    )
                    toolkit.log(f"{pluralize(lost, 'turn')} of the journal could not be used")
                    return entries[:count]
                self._run_state.clock.restart(entry.elapsed_s)
                self._apply(toolkit, entry.kind, entry.values)
            return entries
        finally:
            self._is_playing = False

    def _apply(self, toolkit: PlannerToolkit, kind: JournalKind, values: dict[str, Any]) -> None:
        match kind:
            case "turn":
                toolkit.report_turn(**{**values, "calls": _requested_calls(values)})
            case "call":
                toolkit.dispatch_raw(**values)
            case "images":
                toolkit.encode_images(self._episode.transcript.offered_with(values["message"]))
            case "prompt":
                native = values["native"] and ProviderReply.model_validate(values["native"])
                toolkit.report_prompt(**{**values, "native": native})
            case "retry":
                toolkit.report_retry(**values)
            case "total":
                toolkit.report_total(**values)
            case "model":
                toolkit.report_model(**values)
            case "host":
                toolkit.report_host(**values)
            case "compaction":
                toolkit.report_compaction()
            case "warning":
                toolkit.warn(**values)
            case "handover":
                unused = Usage.model_validate(values["usage"])
                self._episode.sim_thread.executor.call(lambda: self._run_state.carry_over(unused))

    def _state_hash(self) -> str:
        return xxhash.xxh3_64_hexdigest(self._episode.states.state().tobytes())

    def _savable(self, values: dict[str, Any]) -> dict[str, Any]:
        """Return values as plain JSON with keys masked. A native reply with a key is left out."""
        text = json.dumps(values, default=_as_json)
        plain: dict[str, Any] = json.loads(text)
        if self._run_state.redact(text) == text:
            return plain
        masked: dict[str, Any] = self._run_state.redact_all(plain)
        if masked.get("native") != plain.get("native"):
            masked["native"] = None
        return masked


def _as_json(value: object) -> Any:
    return value.model_dump() if isinstance(value, BaseModel) else to_jsonable(value)


def _requested_calls(turn: dict[str, Any]) -> list[RequestedCall] | None:
    return None if turn["calls"] is None else list(map(RequestedCall.model_validate, turn["calls"]))


def _last_turn(entries: Sequence[JournalEntry]) -> int | None:
    return max((n for n, entry in enumerate(entries) if entry.kind == "turn"), default=None)


def _calls_left(entries: Sequence[JournalEntry]) -> list[RequestedCall]:
    """Return the calls that the last reply asks for, and that had not begun."""
    if (last := _last_turn(entries)) is None or not entries[last].values["is_complete"]:
        return []
    calls = _requested_calls(entries[last].values) or []
    for entry in entries[last:]:
        if entry.kind in ("call", "prompt"):
            begun = (call for call in calls if call.call_id == entry.values["call_id"])
            if call := next(begun, None):
                calls.remove(call)
    return calls


def _usable_length(entries: Sequence[JournalEntry], toolkit: PlannerToolkit) -> int:
    """Return how many entries to play. A last reply that only its planner can answer is not."""
    last = _last_turn(entries)
    assert last is not None
    is_answered = any(entry.kind in ("call", "prompt") for entry in entries[last:])
    has_call = any(call.tool in toolkit.tools for call in _calls_left(entries))
    return len(entries) if is_answered or has_call else last
