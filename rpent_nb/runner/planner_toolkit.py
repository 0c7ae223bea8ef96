"""The toolkit that a planner is given, to call tools and to report what its model did."""

import asyncio
import contextlib
import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Protocol

from rpent_nb._util.arrays import Image
from rpent_nb._util.images import jpeg
from rpent_nb.config.options import Options
from rpent_nb.env.cell_images import CellImages
from rpent_nb.env.frame import CameraImages
from rpent_nb.env.instructions import wording_for_policy
from rpent_nb.env.oracle import Oracle, OracleCall, OracleEnding, OracleQuery
from rpent_nb.episode.dispatcher import ValidatedCall
from rpent_nb.episode.episode import Episode
from rpent_nb.record.run_record import Limit, PlanSource, Usage
from rpent_nb.record.trace import Author
from rpent_nb.record.transcript import EncodedImage, Message, ProviderReply, RequestedCall
from rpent_nb.runner.journal import JournalKind, RunJournal
from rpent_nb.runner.planner_dispatcher import PlannerDispatcher
from rpent_nb.runner.run_state import RunState
from rpent_nb.tools.definition import Tool
from rpent_nb.tools.result import Preview, ToolResult
from rpent_nb.tools.schema import ToolSchema


class ToolCaller(Protocol):
    """The least that a planner needs: to know the tools, and to call them.

    Write a planner's logic against this, and it can be tested with any stand-in.
    """

    @property
    def schemas(self) -> list[ToolSchema]:
        """The name, description and JSON schema of each tool that the model is to be told of."""

    def dispatch(self, name: str, /, **arguments: Any) -> ToolResult:
        """Make a call, and wait for its result. A bad call comes back with an `error`."""

    def dispatch_raw(
        self, name: str, arguments: Mapping[str, Any] | str, call_id: str | None = None
    ) -> ToolResult:
        """Make a call whose arguments are a mapping, or JSON text just as a model sent it."""


class RequestGate(Protocol):
    """Lets a sweep decide when a run may send its next model request."""

    def wait(self) -> None:
        """Return once the request may be sent, or the run has ended."""

    def report_rate_limit(self, wait_s: float) -> None:
        """Say that the provider has asked for no requests in the next `wait_s` seconds."""


class PlannerToolkit:
    """The `toolkit` argument of `Planner.run`: it makes calls, and records the model's turns.

    A planner needs only `schemas` and `dispatch` (see `ToolCaller`). One that talks to a model also
    calls `begin_turn` or `begin_request` before each request, and `report_turn` after it. The other
    `report_` methods are optional.

    Any thread may use it. Once the run is over, making a call, and any method that would lead to
    another model request, raises `RunEnded`.

    Attributes:
        options: The run's options.
        gate: In a sweep, what `begin_request` waits for.
        journal: In a sweep, what keeps the planner's reports and calls.
    """

    def __init__(
        self, episode: Episode, options: Options, run_state: RunState, calls: PlannerDispatcher
    ) -> None:
        self.options = options
        self._episode, self._run_state, self._calls = episode, run_state, calls
        self._executor = episode.sim_thread.executor
        self.gate: RequestGate | None = None
        self.journal: RunJournal | None = None

    @property
    def tools(self) -> dict[str, Tool]:
        """The definitions of the tools that the model is to be told of, by name."""
        return dict(self._calls.visible_tools)

    @property
    def schemas(self) -> list[ToolSchema]:
        """The name, description and JSON schema of each tool that the model is to be told of."""
        return [tool.schema for tool in self.tools.values() if tool.listed]

    @property
    def instruction(self) -> str:
        """What the robot is asked to do."""
        return self._episode.result.instruction

    @property
    def policy_instruction(self) -> str:
        """The wording for a trained policy: the user's choice, or else the one that it knows."""
        loaded = self._episode.sim_thread
        return wording_for_policy(loaded.robot, loaded.task, self.options, self.instruction)

    @property
    def policy_step_limit(self) -> int | None:
        """The steps that the benchmark's evaluations allow a policy, if it has a custom."""
        loaded = self._episode.sim_thread
        return loaded.robot.policy_step_limit(loaded.task)

    @property
    def steps(self) -> int:
        """The control steps taken so far on the current branch."""
        return self._episode.states.steps

    @property
    def is_over(self) -> bool:
        """Whether the robot has ended the episode, and takes no more steps."""
        return self._episode.states.is_over

    @property
    def earlier_usage(self) -> Usage:
        """What the run had used before this planner took over. `report_total` leaves that out."""
        return self._run_state.earlier_usage

    def dispatch(self, name: str, /, **arguments: Any) -> ToolResult:
        """Make a call, and wait for its result.

        Args:
            name: The tool.
            **arguments: Its arguments.

        Returns:
            The result, as for `dispatch_raw`. A bad call does not raise: it has an `error`.

        Raises:
            RunEnded: If the run is over.
        """
        return self.dispatch_raw(name, arguments)

    async def adispatch(self, name: str, /, **arguments: Any) -> ToolResult:
        """Make a call as `dispatch` does, without blocking the event loop."""
        return await asyncio.to_thread(self.dispatch_raw, name, arguments)

    def dispatch_raw(
        self, name: str, arguments: Mapping[str, Any] | str, call_id: str | None = None
    ) -> ToolResult:
        """Make a call, and wait for as long as a person holds it.

        Args:
            name: The tool.
            arguments: A mapping, or JSON text just as a model sent it.
            call_id: The model's own id for the call, for the transcript.

        Returns:
            The result, which has an `error` if the call was bad. Its data has a `notice` if a
            person edited the call, or changed the world since the last one.

        Raises:
            RunEnded: If the run is over.
        """
        self._note("call", name=name, arguments=arguments, call_id=call_id)
        return self._calls.dispatch(name, arguments, call_id)

    def observe(self, step: int = -1) -> ToolResult:
        """Return what `view_env_state` gives, without recording a call.

        Args:
            step: Look at the state after this many calls. -1 is the present state.
        """
        return self._calls.dispatcher.observe(step)

    def consult(self, oracle: Oracle) -> OracleCall | OracleEnding:
        """Ask an oracle what to do now. It reads ground truth, so the result becomes `privileged`.

        Args:
            oracle: What `Robot.oracle` returned.

        Raises:
            RunEnded: If the run is over.
        """

        def ask() -> OracleCall | OracleEnding:
            episode = self._episode
            self._run_state.mark_privileged("consulted an oracle")
            seed, side = episode.result.seed, self.options.image_side
            return oracle.advise(OracleQuery(episode.states, episode.task, seed, side))

        self._run_state.require_running()
        return self._executor.call(ask)

    def inbox(self) -> list[str]:
        """Return what a person has said since this was last called.

        Until a planner first calls this, such messages join its next result, as `person_says`.
        """
        return self._calls.inbox()

    def require_running(self) -> None:
        """Raise `RunEnded` if the run is over."""
        self._run_state.require_running()

    def begin_turn(self) -> None:
        """Check that a turn is left, so as not to pay for a reply that would be refused.

        Call it before each model request. It is optional.

        Raises:
            RunEnded: If the run is over, or ends now because it has no turn left.
        """
        self._run_state.require_turn()

    def begin_request(self) -> None:
        """Do what `begin_turn` does, and note that the run now waits for a model's server.

        If the run times out during that wait, the result can then blame the provider. In a sweep,
        this first waits, off the clock, for any rate limit that another run has met.

        Raises:
            RunEnded: If the run is over, or ends now because it has no turn left.
        """
        if self.gate:
            self._run_state.require_turn()
            self.gate.wait()
        self._run_state.begin_request()

    def report_turn(
        self,
        text: str = "",
        usage: Usage | Mapping[str, Any] | None = None,
        native: ProviderReply | Mapping[str, Any] | None = None,
        *,
        reasoning: str = "",
        model: str | None = None,
        calls: Sequence[RequestedCall] | None = None,
        is_complete: bool = True,
    ) -> None:
        """Report one model reply, before making its calls. Without this, each call is a turn.

        Args:
            text: The reply's message.
            usage: Its tokens and cost, as a `Usage` or a dict of that shape.
            native: The reply in the provider's own format. It comes back in a fork's `history`.
            reasoning: As much of the model's reasoning as its provider shows.
            model: The model that replied, as the reply names it.
            calls: The calls that the reply asks for. By default, those that are made before the
                next reply are recorded as its calls.
            is_complete: False if the reply was cut off or refused, so its calls must not be made.

        Raises:
            RunEnded: If the run is over, or this reply is one more than `max_turns` allows.
        """
        used = None if usage is None else Usage.model_validate(usage)
        reply = None if native is None else ProviderReply.model_validate(native)
        self._note(
            "turn",
            text=text,
            usage=used,
            native=reply,
            reasoning=reasoning,
            model=model,
            calls=calls,
            is_complete=is_complete,
        )
        self._executor.call(
            lambda: self._run_state.add_turn(text, used, reply, reasoning, model, calls)
        )

    def report_retry(self, problem: str, error: str = "", wait_s: float | None = None) -> None:
        """Report that a model request failed, and will be sent again. This does not wait.

        The panel shows it until the next reply or call, and the run's `retries` keep it.

        Args:
            problem: What went wrong, in a few words, such as "rate limited (429)".
            error: The failure in full, with the provider's own words.
            wait_s: The seconds until the next attempt, if they are known.

        Raises:
            RunEnded: If the run is over.
        """
        self._note("retry", problem=problem, error=error, wait_s=wait_s)
        self._executor.call(lambda: self._run_state.add_retry(problem, error, wait_s))

    def report_rate_limit(self, wait_s: float) -> None:
        """Report an HTTP 429, so that a sweep holds its other runs' requests. This does not wait.

        Args:
            wait_s: The seconds for which no request should be sent, as `Retry-After` gives them.
        """
        if self.gate:
            self.gate.report_rate_limit(wait_s)

    def report_total(self, usage: Usage | Mapping[str, Any]) -> None:
        """Replace the run's usage so far, for a planner that used more than its turns report.

        Args:
            usage: The total tokens and cost, as a `Usage` or a dict of that shape.
        """
        checked = Usage.model_validate(usage)
        self._note("total", usage=checked)
        self._executor.call(lambda: self._run_state.set_total(checked))

    def report_model(self, name: str) -> None:
        """Record the name of the model that answers, if the options gave an alias or none."""
        self._note("model", name=name)
        self._executor.call(lambda: self._run_state.set_model(name))

    def report_prompt(
        self, text: str, *, call_id: str | None = None, native: ProviderReply | None = None
    ) -> None:
        """Record in the transcript a message that the planner itself sent to the model.

        Args:
            text: The message.
            call_id: The model's id of the call that this answers, if it answers one.
            native: That answer in the provider's own format, for a fork.

        Raises:
            RunEnded: If the run is over.
        """
        self._run_state.require_running()
        self._note("prompt", text=text, call_id=call_id, native=native)
        self._executor.call(lambda: self._run_state.add_prompt(text, None, call_id, native))

    def warn(self, text: str, **used: Any) -> None:
        """Warn the user, in Python and in the result, once for each text.

        Args:
            text: A sentence.
            **used: For each option that can't take effect, the value that applies in its place.
                The result records that value.
        """
        text = self._run_state.redact(text)
        if text not in self._episode.result.warnings:
            self._note("warning", text=text, **used)
            self._executor.call(lambda: self._run_state.add_warning(text, used))
            warnings.warn(text, stacklevel=2)

    def report_source(self, name: str, text: str) -> None:
        """Record the hash of an input that determines the run, such as a plan.

        Args:
            name: Its key in the result's `hashes`.
            text: The content to hash.
        """
        self._executor.call(lambda: self._run_state.add_hash(name, text))

    def report_plan(self, *, author: str, seed: int, privileged: bool) -> None:
        """Record where the plan that the run follows came from, as the result's `plan_source`.

        Args:
            author: Who or what chose its calls.
            seed: The seed of the run that it was recorded from.
            privileged: Whether its author had ground truth. Headers and tables then say so.
        """
        source = PlanSource(author=author, seed=seed, privileged=privileged)
        self._executor.call(lambda: self._run_state.set_plan_source(source))

    def report_host(self, **facts: Any) -> None:
        """Record how the program that holds the model, such as an agent SDK, is set up.

        Args:
            **facts: JSON values, which are merged into the result's `host`.
        """
        self._note("host", **facts)
        self._executor.call(lambda: self._run_state.add_host(facts))

    def report_compaction(self) -> None:
        """Record that the conversation was summarised to fit the model's context window."""
        self._note("compaction")
        self._executor.call(self._run_state.add_compaction)

    def off_the_clock(self) -> contextlib.AbstractContextManager[None]:
        """Return a context manager whose time counts towards neither `elapsed_s` nor the limit.

        Use it between calls, for example to wait for a rate limit.
        """
        return self._run_state.clock.stopped()

    @property
    def workspace(self) -> Path:
        """The folder in which code runs. It is created on first access."""
        self._episode.namespace.workspace.mkdir(exist_ok=True)
        return self._episode.namespace.workspace

    def report_limit(self, limit: Limit, why: str | None = None) -> None:
        """End the run as `stuck`, at a limit that only the planner can detect.

        Args:
            limit: The result's `termination_reason`, such as `max_tokens` or `no_tool_call`.
            why: The result's `planner_error`.
        """
        self._run_state.end(limit, error=why)

    def log(self, text: str) -> None:
        """Add a line to `run.log`."""
        self._run_state.add_note(text)

    def encode_images(self, images: Mapping[str, Image]) -> list[EncodedImage]:
        """Encode images for sending to a model, and save them with the transcript.

        Args:
            images: The `images` of a result or of the prompt bundle. Pass that very object: a copy
                is encoded, but not saved.

        Returns:
            A JPEG for each camera, in order.
        """
        transcript = self._episode.transcript
        index = self._executor.call(lambda: transcript.offering(images)) if images else None
        return self._encode(images, index)

    def recall_images(self, message: Message) -> list[EncodedImage]:
        """Return the images of an earlier message, for a fork that resends the conversation.

        Args:
            message: One of the prompt bundle's `history`.

        Returns:
            The files that were sent then or, if they are missing or of another size, newly drawn
            ones. The list is empty if the message has no images, or with `no_images`.
        """
        if self.options.no_images or message.state is None:
            return []
        episode, side = self._episode, self.options.image_side
        call = None if message.call is None else episode.tree.calls.get(message.call)
        images = call.result.images if call else None
        pictures = images.picture_names if isinstance(images, CellImages) else []
        if sent := episode.transcript.sent(message.id, side, pictures):
            return sent
        if isinstance(images, CameraImages) and (images.labels or pictures):
            drawn = {
                name: images.render(name, None if name in pictures else side) for name in images
            }
            return self._encode(drawn, message.id)
        return self._encode(episode.states.images_at(message.state, side), message.id)

    def _encode(self, images: Mapping[str, Image], index: int | None) -> list[EncodedImage]:
        encoded = [EncodedImage(camera, jpeg(image)) for camera, image in images.items()]
        if index is not None:
            self._note("images", message=index)
            self._executor.call(lambda: self._episode.transcript.note_sent(index, encoded))
        return encoded

    def _note(self, kind: JournalKind, /, **values: Any) -> None:
        if self.journal:
            self.journal.add(kind, values)

    def __repr__(self) -> str:
        return f"<Toolkit: {', '.join(self.tools)}>"

    # The first release handed these to planners too. They stay only for code that used them.

    author: Author = "planner"
    seen = property(lambda self: self._calls.last_seen)
    reachable = property(lambda self: self._calls.reachable_tools)

    def post(self, text: str) -> None:
        """Deprecated: use `Run.say`."""
        self._run_state.post(text)

    def check(
        self, name: str, given: Mapping[str, Any] | str, cell: int | None = None
    ) -> ValidatedCall:
        """Deprecated: `dispatch` validates a call, and returns the error of a bad one."""
        return self._calls.dispatcher.check(name, given, cell)

    def preview(self, request: ValidatedCall, *, raising: bool) -> Preview:
        """Deprecated: previews are for people, through `Session.preview` and `Run.preview`."""
        warnings.warn("toolkit.preview is deprecated.", DeprecationWarning, stacklevel=2)
        self._executor.call(lambda: self._run_state.mark_privileged("previewed a call"))
        return self._calls.dispatcher.preview(request, raising=raising)
