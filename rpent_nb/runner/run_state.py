"""Track a run's turns, cost and limits, and how it ended, in the same way for every planner."""

import json
import threading
import traceback
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal, get_args

from rpent_nb._util import files, redaction
from rpent_nb._util.sanitize import clip_oversized, replace_surrogates
from rpent_nb.config.options import Options
from rpent_nb.episode.episode import Episode
from rpent_nb.errors import (
    PlannerError,
    QuotaError,
    RunEnded,
    SetupError,
    SimulatorError,
    StorageError,
    UsageError,
    format_error,
)
from rpent_nb.record.events import TurnReported
from rpent_nb.record.result import Result
from rpent_nb.record.run_record import (
    COST_DECIMALS,
    ErrorKind,
    FinishStatus,
    Generation,
    Limit,
    MemoryUse,
    PlanSource,
    ProviderFault,
    Retry,
    RunRecord,
    TerminationReason,
    Usage,
)
from rpent_nb.record.spans.live import RunSpans
from rpent_nb.record.trace import CallRecord
from rpent_nb.record.transcript import Message, ProviderReply, RequestedCall
from rpent_nb.record.write_queue import is_disk_fault
from rpent_nb.runner.cell_budget import max_replies
from rpent_nb.runner.inbox import Inbox

_MAX_ERROR_LENGTH = 2000
_MAX_RETRY_ERROR_LENGTH = 300  # A run may have one at each turn, all in `result.json`.


@dataclass(frozen=True)
class Termination:
    """Why a run ended, and how long it took.

    Attributes:
        reason: The result's `termination_reason`.
        status: Its `finish_status`.
        summary: Its `finish_summary`.
        error: Its `planner_error`.
        elapsed_s: The run's duration in seconds, without pauses.
    """

    reason: TerminationReason
    status: FinishStatus | None
    summary: str | None
    error: str | None
    elapsed_s: float


def _kind_of(error: BaseException) -> ErrorKind:
    if isinstance(error, PlannerError) and error.fault != "sdk_error":
        return "provider"
    machine_errors = SimulatorError | SetupError | StorageError | MemoryError
    return "machine" if isinstance(error, machine_errors) or is_disk_fault(error) else "planner"


class RunState:
    """Counts a run's turns and usage, enforces its limits, and saves them in the result.

    Any thread may call `end` and `fail`. Call the methods that write to the result or the
    transcript on the simulator thread.

    Args:
        episode: The episode that the run acts on.
        options: The run's options.
        has_model: Whether the planner uses a model. If not, `max_turns` does not apply.

    Attributes:
        number: Which of the episode's runs this is, from 1. It is 0 until the run opens.
        ended: An event that is set when the run ends.
        ending: How the run ended, or None while it goes on.
        changed: A condition that is notified when the run ends. The debugger shares it.
        clock: The run's time, without pauses.
        said: The message of the model's latest reply.
        reasoning: That reply's visible reasoning.
        inbox: The messages from a person. Leave one with `post`.
        spans: The run's OpenTelemetry spans.
        earlier_usage: What the run had used before its planner took over, from a replay or a
            journal.
    """

    def __init__(self, episode: Episode, options: Options, *, has_model: bool) -> None:
        self.number = 0
        self.ended = threading.Event()
        self.ending: Termination | None = None
        self._episode, self._options, self._has_model = episode, options, has_model
        self.changed = threading.Condition()
        self.clock = episode.sim_thread.new_clock()
        self.said = self.reasoning = ""
        self.inbox = Inbox(episode, self.redact)
        self.spans = RunSpans(options)
        self._retries: list[Retry] = []
        self._retrying: Retry | None = None
        self._head: int | None = None
        self._resumed_at: int | None = None
        self._turns = 0
        self._reports_turns = False  # Until the planner reports a turn, each call counts as one.
        self._model = options.model
        self._models: list[str] = []
        self._usage: Usage | None = None
        self._replayed_turns = 0
        self.earlier_usage = Usage(cost=0)
        self._requested_s: float | None = None  # When the unanswered request was sent, if any.
        self._warnings: list[str] = []
        self._hashes: dict[str, str] = {}
        self._host: dict[str, Any] = {}
        self._versions: dict[str, str] = {}
        self._recorded_options: dict[str, Any] = {}
        self._plan_source: PlanSource | None = None
        self._memory: MemoryUse | None = None
        # The latest reply, if the planner reported it without its calls.
        self._reply_without_calls: Message | None = None
        self._compactions = 0
        self._traceback = ""
        self._error_kind: ErrorKind | None = None
        self._provider_fault: ProviderFault | None = None
        self._closed = False

    def open(
        self,
        versions: dict[str, str],
        hashes: dict[str, str],
        memory: MemoryUse | None,
        *,
        resumed: bool,
    ) -> None:
        """Make this the episode's latest run.

        Args:
            versions: The versions of the planner's packages.
            hashes: The hashes of the inputs that determine the run, by name.
            memory: Its memory, if it has one.
            resumed: Whether it continues an earlier conversation.
        """
        self._memory = memory
        self._resumed_at = len(self._episode.branch) if resumed else None
        self.number, self._hashes = len(self._episode.result.runs) + 1, dict(hashes)
        self._episode.on_write_error = self.fail
        self._episode.writer.log(f"run: {self._options.planner} {self._options.model or ''}")
        self._versions = {**self._episode.result.versions, **versions}
        self._recorded_options = self._options.recordable()
        self._save()

    def require_running(self) -> None:
        """Raise `RunEnded` if the run is over."""
        if self.ending:
            raise RunEnded(f"The run has ended ({self.ending.reason}).")

    def require_turn(self) -> None:
        """Raise `RunEnded` unless another turn is allowed."""
        if self._options.policy_mode == "generate" and self._turns:
            self.end("finish")
        if self._has_model and self._turns >= max_replies(self._options):
            self.end("max_turns")
        self.require_running()

    def admit_call(self) -> None:
        """Raise `RunEnded` unless another call is allowed."""
        self.require_running()
        if not self._reports_turns:
            self.require_turn()
            self._turns += 1

    def begin_request(self) -> None:
        """Note that the run now waits for a provider. Raises `RunEnded` if no turn is left."""
        self.require_turn()
        self._requested_s = self.clock.elapsed_s
        self.spans.note_request()

    @property
    def awaits_reply(self) -> bool:
        """Whether a request has been sent to a provider, and no reply to it reported."""
        return self._requested_s is not None

    @property
    def retrying(self) -> Retry | None:
        """The latest failure of the request that the run is waiting for, if it has failed."""
        return None if self.ending else self._retrying

    def add_retry(self, problem: str, error: str, wait_s: float | None) -> None:
        """Record a failed request, as `PlannerToolkit.report_retry` describes it."""
        self.require_running()
        previous, total_s = self._retrying, wait_s
        problem = self.redact(problem)[:_MAX_RETRY_ERROR_LENGTH]
        if previous and previous.problem == problem:
            self._retries.pop()
            if previous.total_wait_s is not None:
                total_s = previous.total_wait_s + (wait_s or 0)
        self._retrying = Retry(
            message=len(self._episode.transcript.messages),
            problem=problem,
            error=self.redact(error)[:_MAX_RETRY_ERROR_LENGTH],
            attempt=previous.attempt + 1 if previous else 1,
            wait_s=wait_s and round(wait_s, 3),
            total_wait_s=total_s and round(total_s, 3),
        )
        self._retries.append(self._retrying)
        action = "retrying" if wait_s is None else f"waiting {wait_s:g} s to retry"
        self.add_note(f"{action}: {error or problem}")
        self._save()

    def post(self, text: str) -> None:
        """Leave a person's message for the planner. Any thread may call this.

        Raises:
            UsageError: If the run has ended.
        """

        def save() -> None:
            self._episode.writer.log(f"person: say({self.redact(text)!r})")
            self._save()

        with self.changed:
            if self.ending:
                raise UsageError(f"The run has ended ({self.ending.reason}), so nobody hears.")
            self.inbox.post(text)
        self._episode.events.notify_changed()
        self._episode.sim_thread.executor.submit(save)

    def take_messages(self) -> list[str]:
        """Return the waiting messages, and put them in the transcript. An ended run gets none."""
        if self.ending:
            return []
        with self._episode.saving_once():
            texts = self.inbox.take()
            self._save()
        return texts

    def note_answer(self) -> None:
        """Note that the planner has gone on, with a reply or a call, from all that it was sent."""
        self._retrying = None
        self.inbox.confirm()

    def add_turn(
        self,
        text: str,
        usage: Usage | None,
        native: ProviderReply | None,
        reasoning: str = "",
        model: str | None = None,
        calls: Sequence[RequestedCall] | None = None,
    ) -> None:
        """Record a model reply, as `PlannerToolkit.report_turn` describes it.

        A reply past the last allowed turn raises `RunEnded`. Its usage still counts, because it was
        paid for.
        """
        if self._closed:
            self.require_running()
        self._reports_turns = True
        self._requested_s = None
        self.note_answer()
        if usage:
            self._usage = self._usage + usage if self._usage else usage
        self.spans.add_turn(model, usage)
        if self.ending is None or self.ending.reason != "finish":
            self.require_turn()
            self._turns += 1
        self.said, self.reasoning = self.redact(text), self.redact(reasoning)
        if model:
            self._note_model(self.redact(model))
        with self._episode.saving_once():
            self._save()
            reply = self._episode.transcript.add(
                role="assistant",
                text=self.said,
                reasoning=self.reasoning or None,
                model=self._model if model else None,
                usage=usage,
                calls=[self._savable_call(call) for call in calls or ()],
                native=self._savable(native),
            )
        self._reply_without_calls = reply if calls is None else None
        self._episode.events.emit(TurnReported(self.said, usage, self.reasoning))

    def begin_replay(self, name: str, saved: Result) -> None:
        """Mark the episode as a replay, and as intervened or privileged if the saved run was."""
        if saved.intervened:
            self.add_intervention(f"took part in the replayed run, {name}")
        self._model = self._model or (saved.planner.model if saved.planner else None)
        if not self._closed:
            if saved.privileged:
                self._episode.mark_privileged()
            self._episode.mark_replayed(self.redact(name))
        self._save()

    def add_replayed(self, message: Message) -> None:
        """Record a saved run's prompt or reply. A reply counts with its tokens, at no cost."""
        if message.role == "user":
            self.add_prompt(message.text, message.author, message.call_id, message.native)
            return
        usage = Usage(tokens=(message.usage or Usage()).tokens, cost=0)
        self.require_turn()
        self._replayed_turns += 1
        self.earlier_usage += usage
        reasoning = message.reasoning or ""
        self.add_turn(message.text, usage, message.native, reasoning, message.model, message.calls)

    def add_call(
        self,
        call: CallRecord,
        last: CallRecord,
        answer: str,
        call_id: str | None,
        unparsed: str | None = None,
    ) -> None:
        """Add a call to the transcript, and end the run on `finish` or at the step limit.

        Args:
            call: The call.
            last: For a cell, the last call that it made. Otherwise, `call` itself.
            answer: The result, as the model reads it.
            call_id: The model's own id for the call.
            unparsed: The text of the arguments, if they were not a JSON object.
        """
        if self._closed:
            self.require_running()
        arguments = call.arguments if call.proposed is None else call.proposed
        if self._reply_without_calls:
            requested = RequestedCall.of(call.tool, unparsed or arguments, call_id)
            self._episode.transcript.add_call_to(
                self._reply_without_calls, self._savable_call(requested)
            )
        with self._episode.saving_once():
            self._save()
            self._episode.transcript.add(
                call.result.images,
                role="tool",
                text=answer,
                call=call.id,
                through=None if last is call else last.id,
                failed=True if call.result.error else None,
                call_id=call_id,
                tool=call.tool,
                arguments=arguments,
                unparsed_arguments=unparsed and self.redact(unparsed),
            )
        data = last.result.data
        if last.tool == "finish" and not last.result.error:
            self.end("finish", status=data["status"], summary=data["summary"])
        elif last.steps >= self._options.max_episode_steps:
            self.end("episode_steps")

    def add_prompt(
        self,
        text: str,
        author: Literal["person"] | None = None,
        call_id: str | None = None,
        native: ProviderReply | None = None,
    ) -> None:
        """Record a message that the planner, or a person through it, sent to the model."""
        self.require_running()
        self._episode.transcript.add(
            role="user",
            text=self.redact(text),
            author=author,
            call_id=call_id,
            native=self._savable(native),
        )

    def add_intervention(self, what: str) -> None:
        """Record what a person did, whether or not the planner comes to hear of it."""
        if not self._closed:
            self._episode.note_intervention(self.redact(what))

    def add_note(self, text: str) -> None:
        """Add a planner's line to `run.log`."""
        if not self._closed:
            self._episode.writer.log(f"planner: {self.redact(text)[:_MAX_ERROR_LENGTH]}")

    def add_warning(self, text: str, used: dict[str, Any]) -> None:
        """Record a warning, and the values that were `used` in place of the given options."""
        self._warnings.append(text)
        self.add_note(f"warning: {text}")
        self._recorded_options = self._recorded_options | used
        self._save()

    def set_total(self, usage: Usage) -> None:
        """Replace the usage so far. `earlier_usage` is added to it."""
        self._usage = self.earlier_usage + usage
        self._save()

    def carry_over(self, unused: Usage) -> None:
        """Make the usage so far the `earlier_usage`, with that of replies that were not played."""
        self._usage = self.earlier_usage = (self._usage or Usage(cost=0)) + unused
        self._save()

    def set_model(self, name: str) -> None:
        """Record the name of the model that answers."""
        self._model = self.redact(name)
        self._save()

    def add_hash(self, name: str, text: str) -> None:
        """Record the hash of an input that determines the run."""
        self._hashes[name] = files.digest(text)
        self._save()

    def set_plan_source(self, source: PlanSource) -> None:
        """Record where the plan that the run follows came from."""
        self._plan_source = source
        self._save()

    def mark_privileged(self, what: str) -> None:
        """Mark the episode as privileged, because the planner did `what`, and log that."""
        if not (self._closed or self._episode.result.privileged):
            self.add_note(f"It {what}, so the run is privileged.")
            self._episode.mark_privileged()

    def add_host(self, facts: dict[str, Any]) -> None:
        """Record how the program that holds the model is set up."""
        self._host |= facts
        self._save()

    def add_compaction(self) -> None:
        """Record that the conversation was summarised."""
        self._compactions += 1
        self.add_note("The conversation was summarised.")
        self._save()

    def end(
        self,
        reason: TerminationReason,
        *,
        status: FinishStatus | None = None,
        summary: str | None = None,
        error: str | None = None,
    ) -> None:
        """End the run, with the fields of `Termination`. If it has ended already, do nothing."""
        with self.changed:
            if self.ending is None:
                status = "stuck" if reason in get_args(Limit) else status
                error = error and self.redact(error)[:_MAX_ERROR_LENGTH]
                self.ending = Termination(reason, status, summary, error, self.clock.elapsed_s)
                self.ended.set()
                self.changed.notify_all()
        self._episode.events.notify_changed()

    def time_out(self) -> None:
        """End the run at its time limit.

        The provider is to blame if it has not replied at all, or if one request has taken over
        half of the limit. The model then never had the time that the limit gives it.
        """
        limit_s, requested_s = self._options.planner_timeout_s, self._requested_s
        error = f"The planner ran past its limit of {limit_s:g} s."
        if requested_s is not None and self.ending is None:
            waited_s = self.clock.elapsed_s - requested_s
            if self._turns == self._replayed_turns or waited_s > limit_s / 2:
                self._error_kind, self._provider_fault = "provider", "no_answer"
                error += f" The server never answered request {self._turns + 1}."
        self.end("timeout", error=error)

    def fail(self, error: BaseException) -> None:
        """End the run with an error. Its traceback goes to the log."""
        if self.ending is None:
            self._traceback = self.redact("".join(traceback.format_exception(error)))
            self._error_kind = _kind_of(error)
            self._provider_fault = "quota" if isinstance(error, QuotaError) else None
        self.end("error", error=format_error(error))

    def close(self) -> None:
        """Log and save how the run ended. Only `fail_after_end` saves anything after this."""
        assert self.ending
        ending, self._head = self.ending, self._episode.tree.head
        if self.awaits_reply:
            self.inbox.take_back()
        self.inbox.confirm()
        self._episode.writer.log(f"end: {ending.reason} {ending.error or ''}\n{self._traceback}")
        self._closed, self._episode.on_write_error = True, None
        self._episode.store_run(self.number, self._record(ending))
        if self._episode.write_error:
            self.fail_after_end(self._episode.write_error)

    def fail_after_end(self, error: OSError) -> None:
        """Turn a closed run's ending into a `machine` error, because its last writes failed.

        An earlier error or a stop stands.
        """
        assert self.ending
        if self.ending.reason not in ("error", "stopped"):
            message = self.redact(format_error(error))
            self.ending = Termination("error", None, None, message, self.ending.elapsed_s)
            self._error_kind, self._provider_fault = "machine", None
            self._episode.writer.log(f"error: {message}")
            self._episode.store_run(self.number, self._record(self.ending))

    def redact(self, text: str) -> str:
        """Return a text that is safe to save: API keys masked, and lone surrogates replaced."""
        return redaction.redact(replace_surrogates(str(text)), self._options.secrets)

    def redact_all(self, value: Any) -> Any:
        """Return a JSON value with `redact` applied to each of its strings."""
        if isinstance(value, dict):
            return {self.redact(key): self.redact_all(item) for key, item in value.items()}
        if isinstance(value, list):
            return [self.redact_all(item) for item in value]
        return self.redact(value) if isinstance(value, str) else value

    def _savable(self, native: ProviderReply | None) -> ProviderReply | None:
        """Return a reply with what is oversized cut, or None if it holds an API key.

        A provider would refuse it with the key masked.
        """
        if native is None:
            return None
        parts = clip_oversized(native.parts)
        dump = json.dumps(parts, ensure_ascii=False)
        return native.model_copy(update={"parts": parts}) if self.redact(dump) == dump else None

    def _savable_call(self, call: RequestedCall) -> RequestedCall:
        """Return a reply's call with any API key masked, and cut if it is oversized."""
        return RequestedCall.model_validate(self.redact_all(clip_oversized(call.model_dump())))

    def _note_model(self, name: str) -> None:
        if self._models and name != self._model:
            self.add_note(f"The reply came from {name}, and the one before from {self._model}.")
        if name not in self._models:
            self._models.append(name)
        self._model = name

    def _save(self) -> None:
        if self.number and not self._closed:
            self._episode.store_run(self.number, self._record(None))

    def _record(self, ending: Termination | None) -> RunRecord:
        is_free = not (self._has_model and self._turns)
        usage = self._usage or Usage(cost=0 if is_free else None)
        failed = ending is not None and ending.reason in ("error", "timeout")
        interrupted = ending is not None and ending.reason in ("stopped", "timeout")
        return RunRecord(
            planner=self._options.planner,
            model=self._model if self._has_model else None,
            models=list(self._models),
            turns=self._turns,
            replayed_turns=self._replayed_turns,
            tokens=usage.tokens,
            cost=usage.cost and round(usage.cost, COST_DECIMALS),
            resumed_at=self._resumed_at,
            plan_source=self._plan_source,
            memory=self._memory,
            head=self._head,
            unheard=[self.redact(text) for text in self.inbox.unheard],
            retries=list(self._retries),
            abandoned_request=interrupted and self.awaits_reply,
            elapsed_s=round((ending or self.clock).elapsed_s, 3),
            hashes=dict(self._hashes),
            host=dict(self._host),
            generation=Generation(compactions=self._compactions),
            termination_reason=ending.reason if ending else None,
            finish_status=ending.status if ending else None,
            finish_summary=ending.summary if ending else None,
            planner_error=ending.error if ending else None,
            error_kind=self._error_kind if failed else None,
            provider_fault=self._provider_fault if failed else None,
            warnings=list(self._warnings),
            options=self._recorded_options,
            versions=self._versions,
        )
