"""A run's turns, cost and limits, and how it ended. The same for every planner."""

import json
import threading
import traceback
from dataclasses import dataclass
from typing import Any, Literal, get_args

from rpent_nb import files, redaction
from rpent_nb.clock import Clock
from rpent_nb.episode import Episode
from rpent_nb.errors import PlannerError, RunEnded, SetupError, SimulatorError, describe
from rpent_nb.events import TurnReported
from rpent_nb.options import Options
from rpent_nb.result import (
    ErrorKind,
    FinishStatus,
    Generation,
    Limit,
    PlannerStats,
    Termination,
    Usage,
)
from rpent_nb.trace import Call
from rpent_nb.transcript import Native
from rpent_nb.validation import clean

_MAX_ERROR_LENGTH = 2000


@dataclass(frozen=True)
class Ending:
    """Why a run ended, and how long it took."""

    reason: Termination
    status: FinishStatus | None
    summary: str | None
    error: str | None
    elapsed_s: float


def _kind_of(error: BaseException) -> ErrorKind:
    if isinstance(error, PlannerError) and error.fault != "sdk_error":
        return "provider"
    return "machine" if isinstance(error, SimulatorError | SetupError | MemoryError) else "planner"


class Ledger:
    """Keeps a run's account. `end` and `fail` are for any thread; what saves is for the owner's.

    Attributes:
        changed: Notified when the run ends. The gate shares it.
        said: The words of the model's latest reply.
    """

    def __init__(self, episode: Episode, options: Options, *, has_model: bool) -> None:
        self.ended = threading.Event()
        self.ending: Ending | None = None
        self._episode, self._options, self._has_model = episode, options, has_model
        self.changed = threading.Condition()
        self.clock = Clock(episode.stage.simulator)
        self.said = ""
        self._resumed_at: int | None = None
        self._turns, self._reports_turns = 0, False
        self._model = options.model
        self._usage: Usage | None = None
        self._hashes: dict[str, str] = {}
        self._host: dict[str, Any] = {}
        self._compactions = 0
        self._traceback = ""
        self._error_kind: ErrorKind = "planner"
        self._closed = False

    def open(self, versions: dict[str, str], *, resumed: bool) -> None:
        """Make this the episode's latest run."""
        self._resumed_at = len(self._episode.branch) if resumed else None
        if self._options.memory_dir:
            self._hashes["memory"] = files.digest_folder(self._options.memory_dir)
        self._episode.directory.log(f"run: {self._options.planner} {self._options.model or ''}")
        versions = {**self._episode.result.versions, **versions}
        self._save(options=self._options.recordable(), versions=versions)

    def require_running(self) -> None:
        """Raise `RunEnded` if the run is over."""
        if self.ending:
            raise RunEnded(f"The run has ended ({self.ending.reason}).")

    def require_turn(self) -> None:
        """Raise `RunEnded` unless another turn is allowed."""
        if self._options.policy_mode == "generate" and self._turns:
            self.end("finish")
        if self._has_model and self._turns >= self._options.max_turns:
            self.end("max_turns")
        self.require_running()

    def admit_call(self) -> None:
        """Raise `RunEnded` unless another call is allowed."""
        self.require_running()
        if not self._reports_turns:
            self.require_turn()
            self._turns += 1

    def add_turn(self, text: str, usage: Usage | None, native: Native | None) -> None:
        """Count a model reply. One that comes too late was still paid for."""
        if self._closed:
            self.require_running()
        self._reports_turns = True
        if usage:
            self._usage = self._usage + usage if self._usage else usage
        if self.ending is None or self.ending.reason != "finish":
            self.require_turn()
            self._turns += 1
        self.said = text = self.public(text)
        if native and self.public(dump := json.dumps(native.parts, ensure_ascii=False)) != dump:
            native = None  # It can't be saved as it is, and a provider would refuse it altered.
        self._episode.transcript.add(role="assistant", text=text, usage=usage, native=native)
        self._save()
        self._episode.events.emit(TurnReported(text, usage))

    def add_call(self, call: Call, last: Call, answer: str, call_id: str | None) -> None:
        """Note a call and what the model is told of it. `finish` or a limit may end the run.

        `last` is the last of the calls that a cell made, or else the call itself.
        """
        if self._closed:
            self.require_running()
        self._episode.transcript.add(
            call.result.images,
            role="tool",
            text=answer,
            call=call.id,
            through=None if last is call else last.id,
            failed=True if call.result.error else None,
            call_id=call_id,
            tool=call.tool,
            arguments=call.arguments if call.proposed is None else call.proposed,
        )
        data = last.result.data
        if last.tool == "finish" and not last.result.error:
            self.end("finish", status=data["status"], summary=data["summary"])
        elif last.steps >= self._options.max_episode_steps:
            self.end("episode_steps")
        self._save()

    def add_prompt(self, text: str, author: Literal["person"] | None = None) -> None:
        """Note something that the planner, or a person through it, said to the model."""
        self.require_running()
        self._episode.transcript.add(role="user", text=self.public(text), author=author)

    def add_intervention(self, what: str) -> None:
        """Note what a person did, whether or not the planner comes to hear of it."""
        if not self._closed:
            self._episode.note_intervention(self.public(what))

    def add_note(self, text: str) -> None:
        """Add to the log."""
        if not self._closed:
            self._episode.directory.log(f"planner: {self.public(text)[:_MAX_ERROR_LENGTH]}")

    def set_total(self, usage: Usage) -> None:
        """Replace the run's usage so far."""
        self._usage = usage
        self._save()

    def set_model(self, name: str) -> None:
        """Name the model that answers."""
        self._model = self.public(name)
        self._save()

    def add_hash(self, name: str, text: str) -> None:
        """Fingerprint something that decides the run."""
        self._hashes[name] = files.digest(text)
        self._save()

    def add_host(self, facts: dict[str, Any]) -> None:
        """Note how the planner's program is set up."""
        self._host |= facts
        self._save()

    def add_compaction(self) -> None:
        """Count a summary of the conversation."""
        self._compactions += 1
        self.add_note("The conversation was summarised.")
        self._save()

    def end(
        self,
        reason: Termination,
        *,
        status: FinishStatus | None = None,
        summary: str | None = None,
        error: str | None = None,
    ) -> None:
        """End the run. The first reason stands."""
        with self.changed:
            if self.ending is None:
                status = "stuck" if reason in get_args(Limit) else status
                error = error and self.public(error)[:_MAX_ERROR_LENGTH]
                self.ending = Ending(reason, status, summary, error, self.clock.elapsed_s)
                self.ended.set()
                self.changed.notify_all()
        self._episode.events.touch()

    def fail(self, error: BaseException) -> None:
        """End the run with an error. Its traceback goes to the log."""
        if self.ending is None:
            self._traceback = self.public("".join(traceback.format_exception(error)))
            self._error_kind = _kind_of(error)
        self.end("error", error=describe(error))

    def close(self) -> None:
        """Write the ending."""
        assert self.ending
        ending = self.ending
        self._episode.directory.log(f"end: {ending.reason} {ending.error or ''}\n{self._traceback}")
        self._save(ending)
        self._closed = True

    def public(self, text: str) -> str:
        """Text as it may be saved: without keys."""
        return redaction.redact(clean(str(text)), self._options.secrets)

    def _save(self, ending: Ending | None = None, **changes: Any) -> None:
        if self._closed:
            return
        usage = self._usage or Usage(cost=None if self._has_model else 0)
        stats = PlannerStats(
            name=self._options.planner,
            model=self._model if self._has_model else None,
            turns=self._turns,
            tokens=usage.tokens,
            cost=usage.cost and round(usage.cost, 8),
            resumed_at=self._resumed_at,
        )
        self._episode.save(
            planner=stats,
            elapsed_s=round((ending or self.clock).elapsed_s, 3),
            hashes=dict(self._hashes),
            host=dict(self._host),
            generation=Generation(compactions=self._compactions),
            termination_reason=ending and ending.reason,
            finish_status=ending and ending.status,
            finish_summary=ending and ending.summary,
            planner_error=ending and ending.error,
            error_kind=self._error_kind if ending and ending.reason == "error" else None,
            **changes,
        )
