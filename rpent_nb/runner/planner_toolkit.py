"""The gate as a planner sees it, with the means to report what its model did."""

import collections
import contextlib
import dataclasses
import functools
import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from rpent_nb._util.arrays import Image
from rpent_nb._util.images import jpeg
from rpent_nb._util.sanitize import parse_arguments, replace_surrogates
from rpent_nb._util.serial_executor import SessionClosedError
from rpent_nb.config.options import Options
from rpent_nb.env.frame import CameraImages
from rpent_nb.episode.cell import Cell, Guard
from rpent_nb.episode.dispatcher import ToolDispatcher, ValidatedCall
from rpent_nb.episode.episode import Episode
from rpent_nb.episode.tool_table import model_visible_tools
from rpent_nb.errors import ToolError, UsageError
from rpent_nb.record.result import Limit, Usage
from rpent_nb.record.trace import Author, CallRecord
from rpent_nb.record.transcript import EncodedImage, Message, ProviderReply
from rpent_nb.runner import intervention_messages
from rpent_nb.runner.debugger import CallDebugger, PendingCall
from rpent_nb.runner.run_state import RunState
from rpent_nb.tools.definition import Tool
from rpent_nb.tools.reserved_names import PROGRAM
from rpent_nb.tools.result import ToolResult

_TURN_S = 0.05


class PlannerToolkit(ToolDispatcher):
    """The tools as a planner gets them.

    A bad call comes back as a result with an `error`. Once the run is over, `dispatch` and the
    methods that would lead to another model request raise `RunEnded`.

    Attributes:
        seen: The last call that the planner knows of.
    """

    author: Author = "planner"

    def __init__(
        self, episode: Episode, options: Options, ledger: RunState, gate: CallDebugger
    ) -> None:
        super().__init__(episode, options)
        self._ledger, self._gate = ledger, gate
        self.seen: int | None = None
        self._unheard: collections.deque[str] = collections.deque()
        self._reads_inbox, self._programs = False, 0
        self._offered = model_visible_tools(episode.stage.robot, options)
        self._callable = self._table if options.policy_mode == "tools" else self._offered

    @property
    def tools(self) -> dict[str, Tool]:
        """The definitions of the tools that the model is told of, by name."""
        return dict(self._offered)

    @property
    def reachable(self) -> dict[str, Tool]:
        """Those, and the ones that its code can call."""
        return self.tools | super().tools

    def dispatch_raw(
        self, name: str, arguments: Mapping[str, Any] | str, call_id: str | None = None
    ) -> ToolResult:
        """Make a call, and wait for as long as a person holds it.

        The result has a `notice` if a person edited it, or changed the world since the last one.

        Args:
            name: The tool.
            arguments: A mapping, or JSON text just as a model sent it.
            call_id: The model's own id for the call, for the transcript.
        """
        request, most = self.check(name, arguments), self.options.max_programs
        if request.is_cell and name == PROGRAM and self._programs >= most:
            error = ToolError(f"No program is left: the limit is {most}. Call finish.")
            request = dataclasses.replace(request, error=error)
        is_unparsed = isinstance(arguments, str) and parse_arguments(arguments) is None
        unparsed = str(arguments) if is_unparsed else None
        try:
            with self._gate.passage(request) as passage:
                if passage.request.is_cell:
                    result = self._pass_cell(passage, call_id)
                else:
                    result = self._owner.call(lambda: self._pass(passage, call_id, unparsed))
        except SessionClosedError:
            self._ledger.require_running()
            raise
        if not self._reads_inbox and (words := self._deliver()):
            return dataclasses.replace(result, data={**result.data, "person_says": words})
        return result

    def post(self, text: str) -> None:
        """Leave a person's words for the planner. `Run.say` calls this."""
        self._owner.submit(lambda: self._ledger.add_intervention(f"say({text!r})"))
        self._unheard.append(replace_surrogates(text))

    def inbox(self) -> list[str]:
        """What a person has said since the last look.

        Until a planner first calls this, such words join its next result, as `person_says`.
        """
        self._reads_inbox = True
        return self._deliver()

    def require_running(self) -> None:
        """Raise `RunEnded` if the run is over."""
        self._ledger.require_running()

    def begin_turn(self) -> None:
        """Optional, before each model request: ends the run rather than pay for a turn too many."""
        self._ledger.require_turn()

    def begin_request(self) -> None:
        """`begin_turn`, for a planner that asks a server: a wait that never ends is its fault."""
        self._ledger.begin_request()

    def report_turn(
        self,
        text: str = "",
        usage: Usage | Mapping[str, Any] | None = None,
        native: ProviderReply | Mapping[str, Any] | None = None,
        *,
        reasoning: str = "",
        model: str | None = None,
    ) -> None:
        """Report one model reply, before making its calls. Without this, each call is a turn.

        Args:
            text: The model's words.
            usage: Its tokens and cost.
            native: The reply in the backend's own form. It comes back in a fork's `history`.
            reasoning: As much of the model's reasoning as its provider shows.
            model: The model that replied, as the reply names it.
        """
        used = None if usage is None else Usage.model_validate(usage)
        own = None if native is None else ProviderReply.model_validate(native)
        self._owner.call(lambda: self._ledger.add_turn(text, used, own, reasoning, model))

    def report_total(self, usage: Usage | Mapping[str, Any]) -> None:
        """Replace the run's usage so far, where it is more than the sum of the reported turns."""
        checked = Usage.model_validate(usage)
        self._owner.call(lambda: self._ledger.set_total(checked))

    def report_model(self, name: str) -> None:
        """Name the model that answers, where the options gave an alias or nothing."""
        self._owner.call(lambda: self._ledger.set_model(name))

    def report_prompt(
        self, text: str, *, call_id: str | None = None, native: ProviderReply | None = None
    ) -> None:
        """Note in the transcript something that the planner itself said to the model.

        Args:
            text: What it said.
            call_id: The model's id of the call that this answers, if it answers one.
            native: That answer in the backend's own form, for a fork.
        """
        self._ledger.require_running()
        self._owner.call(lambda: self._ledger.add_prompt(text, None, call_id, native))

    def warn(self, text: str, **used: Any) -> None:
        """Warn the user, in Python and in the result, once for each text.

        Args:
            text: A sentence.
            **used: For each option that can't take effect, the value that applies in its place.
                The result records that value.
        """
        text = self._ledger.redact(text)
        if text not in self._episode.result.warnings:
            self._owner.call(lambda: self._ledger.add_warning(text, used))
            warnings.warn(text, stacklevel=2)

    def report_source(self, name: str, text: str) -> None:
        """Put the hash of something that decides the run, such as a plan, in the result."""
        self._owner.call(lambda: self._ledger.add_hash(name, text))

    def report_host(self, **facts: Any) -> None:
        """Record, under `host` in the result, how the program that holds the model is set up."""
        self._owner.call(lambda: self._ledger.add_host(facts))

    def report_compaction(self) -> None:
        """Count a time that the conversation was summarised."""
        self._owner.call(self._ledger.add_compaction)

    def off_the_clock(self) -> contextlib.AbstractContextManager[None]:
        """A block, between calls, whose time does not count, such as a wait for a rate limit."""
        return self._ledger.clock.stopped()

    @property
    def workspace(self) -> Path:
        """The folder in which code runs."""
        self._episode.namespace.workspace.mkdir(exist_ok=True)
        return self._episode.namespace.workspace

    def report_limit(self, limit: Limit, why: str | None = None) -> None:
        """End the run as `stuck`, at a limit that only the planner can see.

        `why` becomes the result's `planner_error`.
        """
        self._ledger.end(limit, error=why)

    def log(self, text: str) -> None:
        """Add a line to `run.log`."""
        self._ledger.add_note(text)

    def encode_images(self, images: Mapping[str, Image]) -> list[EncodedImage]:
        """Encode the images of a result or of the prompt, and keep them in the transcript."""
        transcript = self._episode.transcript
        index = self._owner.call(lambda: transcript.offering(images)) if images else None
        return self._encode(images, index)

    def recall_images(self, message: Message) -> list[EncodedImage]:
        """The images of a message in `history`: those that were sent, or else drawn now."""
        if self.options.no_images or message.state is None:
            return []
        episode, side = self._episode, self.options.image_side
        sent = episode.transcript.sent(message.id, side)
        if sent:
            return sent
        call = None if message.call is None else episode.tree.calls.get(message.call)
        if call and isinstance(tagged := call.result.images, CameraImages) and tagged.tags:
            return self._encode({name: tagged.render(name, side) for name in tagged}, message.id)
        return self._encode(episode.frame(message.state, side), message.id)

    def _encode(self, images: Mapping[str, Image], index: int | None) -> list[EncodedImage]:
        encoded = [EncodedImage(camera, jpeg(image)) for camera, image in images.items()]
        if index is not None:
            self._owner.call(lambda: self._episode.transcript.note_sent(index, encoded))
        return encoded

    def _deliver(self) -> list[str]:
        def take() -> list[str]:
            words = [self._unheard.popleft() for _ in range(len(self._unheard))]
            for text in words:
                self._ledger.add_prompt(text, author="person")
            return words

        return self._owner.call(take) if self._unheard and not self._ledger.ending else []

    def _audit(self) -> None:
        with self._ledger.clock.stopped():
            self._episode.audit_call()

    def _pass(self, passage: PendingCall, call_id: str | None, unparsed: str | None) -> ToolResult:
        told = self._catch_up()
        passage.call, error = self._carry_out(passage.request, self._ledger.ended.is_set)
        result = self._answer(
            passage.call,
            passage.call,
            told + intervention_messages.edit(passage.call),
            call_id,
            unparsed,
        )
        self._fail_on(error)
        return result

    def _pass_cell(self, passage: PendingCall, call_id: str | None) -> ToolResult:
        episode, ledger = self._episode, self._ledger
        setting = self._setting(ledger.ended.is_set)

        def begin() -> tuple[Cell, list[str]]:
            told = self._catch_up()
            if any(call.is_cell and call.author == "person" for call in episode.branch):
                ledger.add_intervention("left variables or files for the planner's code")
            make = functools.partial(self._pass_nested, passage)
            cell = self._begin_cell(passage.request, setting, make)
            passage.call, self._programs = cell.call, self._programs + (cell.call.tool == PROGRAM)
            return cell, told + intervention_messages.edit(cell.call)

        def end() -> ToolResult:
            tree, last = episode.tree, [cell.call, *cell.made][-1]
            passage.call = cell.call
            since = intervention_messages.within(tree.path_to(last.id, tree.depth(cell.call.id)))
            since += intervention_messages.changes(tree, last.id)
            return self._answer(cell.call, last, told + since, call_id)

        while not episode.namespace.turn.acquire(timeout=_TURN_S):  # A person's cell has it.
            ledger.require_running()
        try:
            cell, told = self._owner.call(begin)
            cell.run()
            return self._owner.call(end)
        finally:
            episode.namespace.release()

    def _pass_nested(self, cell: PendingCall, request: ValidatedCall, guard: Guard) -> CallRecord:
        def job() -> CallRecord:
            self._record_external_writes()
            guard()
            passage.call, error = self._carry_out(passage.request, self._ledger.ended.is_set)
            self._fail_on(error)
            return passage.call

        with self._gate.passage(request, cell) as passage:
            return self._owner.call(job)

    def _record_external_writes(self) -> None:
        self._ledger.require_running()
        try:
            self._episode.record_external_writes()
        except UsageError as undone:  # A person's slip must not end the run.
            self._ledger.add_note(str(undone))

    def _catch_up(self) -> list[str]:
        """What has happened that the planner does not know of."""
        self._record_external_writes()
        before = intervention_messages.changes(self._episode.tree, self.seen)
        return ["Before this call:", *before] if before else []

    def _answer(
        self,
        call: CallRecord,
        last: CallRecord,
        told: list[str],
        call_id: str | None,
        unparsed: str | None = None,
    ) -> ToolResult:
        self.seen, result = self._episode.tree.head, call.result
        if told:
            notice = " ".join(filter(None, [*told, result.data.get("notice")]))
            result = dataclasses.replace(result, data={**result.data, "notice": notice})
        self._ledger.add_call(call, last, result.text, call_id, unparsed)
        return result

    def _fail_on(self, error: Exception | None) -> None:
        if error is not None and not isinstance(error, ToolError | UsageError):
            self._ledger.fail(error)
            self._ledger.require_running()
