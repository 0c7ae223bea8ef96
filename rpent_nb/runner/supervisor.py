"""Run a planner on an episode, enforce its time limit, and save the result."""

import asyncio
import contextlib
import dataclasses
import functools
import inspect
import json
import threading
import time
import weakref
from collections.abc import Mapping, Sequence
from concurrent import futures
from typing import Any

from rpent_nb._util import files
from rpent_nb._util.async_thread import AsyncThread
from rpent_nb._util.plugins import is_built_in
from rpent_nb._util.serial_executor import SessionClosedError
from rpent_nb._util.signals import wait_interruptibly
from rpent_nb._util.threads import BackgroundThread
from rpent_nb._util.versions import versions
from rpent_nb.config.options import Options
from rpent_nb.env import ground_truth
from rpent_nb.episode.episode import Episode
from rpent_nb.errors import RunEnded
from rpent_nb.memory.keywords import with_memory
from rpent_nb.memory.snapshot import Snapshot
from rpent_nb.record.events import CallHeld, RunFinished
from rpent_nb.record.proposal import Proposal
from rpent_nb.record.reader import RunReader
from rpent_nb.record.result import Result
from rpent_nb.record.trace import CallRecord
from rpent_nb.record.transcript import Message
from rpent_nb.runner import intervention_messages
from rpent_nb.runner.debugger import CallDebugger
from rpent_nb.runner.extra_guides import ExtraGuides
from rpent_nb.runner.planner import release_code, resolve_planner, user_code_texts, without_ignored
from rpent_nb.runner.planner_dispatcher import PlannerDispatcher
from rpent_nb.runner.planner_toolkit import PlannerToolkit
from rpent_nb.runner.prompts import (
    SYSTEM_UPDATE,
    PromptBundle,
    read_overrides,
    render_prompts,
    system_update,
)
from rpent_nb.runner.replay.source import with_replayed_options
from rpent_nb.runner.run_memory import RunMemory, outside_exploration
from rpent_nb.runner.run_state import RunState
from rpent_nb.sandbox import backends
from rpent_nb.tools import user_tools

_GRACE_S = 2.0  # How long a planner may go on after `finish` before it is cancelled.
_LATE_REPLY_S = 0.3  # How long an ended run waits for a reply that is due, to count its cost.
_WARM_UP_S = 60.0  # After this, the time limit runs even if the planner is still warming up.
_LEAST_WAIT_S = 0.05  # Keeps the wait from spinning once the time limit has passed.


class RunSupervisor:
    """One run of a planner on an episode.

    The planner runs on one thread. A second thread keeps the time limit and saves the result, so
    that a planner that blocks can't keep the run from ending.

    Args:
        episode: The episode to work on.
        keywords: The run's options, as they were given.
        fixed: The session's options. The run gets the session's tools too.
        attempt: For an attempt of an exploration, the files of its copy of the memory.
        keeps_memory: Whether any other run copies its memory into its directory.

    Attributes:
        given: The validated options, including any that the planner ignores.
        options: The options in effect, with the ignored ones reset to their defaults.
        hint: A person's message, which the planner gets before its first turn.
        first: The id of the last call before the run, if the run began a new conversation.
        last: The id of the last call on the run's branch, once the run has ended.

    Raises:
        UsageError: If the options are invalid.
    """

    def __init__(
        self,
        episode: Episode,
        keywords: Mapping[str, Any],
        fixed: Options,
        attempt: Snapshot | None = None,
        keeps_memory: bool = True,
    ) -> None:
        self.episode, self.keywords = episode, with_replayed_options(keywords)
        keywords = with_memory(fixed.with_session_tools(self.keywords))
        self.planner, self.given = resolve_planner(keywords)
        recorded = without_ignored(self.planner, self.given)
        if attempt is None:
            recorded = outside_exploration(recorded)
        self._memory = RunMemory(episode, recorded, attempt, keeps_memory)
        self.options = self._memory.options
        self.run_state = RunState(episode, recorded, has_model=self.planner.is_model_driven)
        self.debugger = CallDebugger(episode, self.run_state)
        self.calls = PlannerDispatcher(episode, self.options, self.run_state, self.debugger)
        self.toolkit = PlannerToolkit(episode, self.options, self.run_state, self.calls)
        self.hint: str | None = None
        self.first: int | None = None
        self.last: int | None = None
        self._outcome: futures.Future[Result] = futures.Future()
        self._warmed_up = threading.Event()
        self._supervisor = BackgroundThread(self._supervise, "rpent-run")
        self._session: object = None

    @property
    def done(self) -> bool:
        """Whether the run has ended and its result is saved."""
        return self._outcome.done()

    def begin(self, session: object, calls: Sequence[CallRecord]) -> None:
        """Start the run. Call it on the simulator thread.

        Args:
            session: The session, which closes when it is garbage-collected. The run keeps it alive,
                except while a call is held, since then only a person could continue.
            calls: The calls so far. If a conversation led to them, the planner continues it.
        """
        session_ref = weakref.ref(session)
        episode = self.episode

        def on_hold(proposal: Proposal | None) -> None:
            if proposal:
                episode.sim_thread.executor.submit(lambda: episode.events.emit(CallHeld(proposal)))
            self._session = None if proposal else session_ref()

        self._prompts = self._open(calls)
        if self.hint and not self.run_state.ending:  # A failed write may have ended it.
            self.run_state.post(self.hint)
        self._session = session
        self.debugger.on_hold = on_hold
        self.run_state.spans.begin()
        self._supervisor.start()

    def wait(self, timeout: float | None = None) -> Result:
        """Wait for the run to end, and return its result.

        Raises:
            TimeoutError: If the run is still going after `timeout` seconds.
        """
        if not self.done:
            self.debugger.require_free_thread()
        if not wait_interruptibly(lambda s: futures.wait([self._outcome], s).done, timeout):
            hint = " It is paused: use step(), resume() or stop()." if self.debugger.paused else ""
            raise TimeoutError(f"The run is still going after {timeout} s.{hint}")
        self._supervisor.join()
        return self._outcome.result()

    def _open(self, calls: Sequence[CallRecord]) -> PromptBundle:
        """Record the start of the run, and return its prompts with any earlier conversation."""
        episode, run_state, transcript = self.episode, self.run_state, self.episode.transcript
        state = self.toolkit.observe()
        episode.end_raw_series()
        self.calls.last_seen = episode.tree.head
        robot, spec = episode.sim_thread.robot, episode.sim_thread.spec
        prompts = render_prompts(robot, episode.task, self.options, state, spec)
        history = transcript.history(calls)
        prompts, update = self._keep_bound_system_prompt(prompts, history)
        hashes, tools = self._hash_inputs(prompts), user_tools.find(self.options.tools)
        sandbox = backends.choose(self.options) if self.options.runs_code else None
        guides = ExtraGuides.read(robot, episode.task, self.options)
        hashes |= {name: files.digest(text) for name, text in guides.hashed_texts.items()}
        guides.install(episode.writer.path)
        memory = self._memory.open(hashes)
        # All that can be refused has been done by now, so a run that opens will also end.
        run_state.open(versions(self.planner.packages), hashes, memory, resumed=bool(history))
        if sandbox:
            episode.note_sandbox(sandbox)
        episode.note_user_tools(tools)
        offered = episode.tool_log.add(self.toolkit.schemas)
        transcript.begin_run(run_state.number, prompts.system, offered, history)
        self._warn_if_success_was_shown(history)
        for text in self._memory.warnings:
            self.toolkit.warn(text)
        if not history:
            self.first = episode.tree.head
            transcript.add(prompts.images, role="user", text=prompts.user)
        elif notices := intervention_messages.changes(episode.tree, history[-1].last_call):
            text = " ".join([*notices, f"The state now: {state.text}"])
            history.append(transcript.add(state.images, role="user", text=text).model_copy())
        if update:
            history.append(transcript.add(role="user", text=update).model_copy())
        return dataclasses.replace(prompts, history=tuple(history))

    def _warn_if_success_was_shown(self, history: Sequence[Message]) -> None:
        earlier = (self.episode.result.runs[number - 1] for number in {m.run for m in history})
        if self.options.hide_success and not all(r.options.get("hide_success") for r in earlier):
            self.toolkit.warn(
                "Success is hidden only from here on: the earlier conversation has shown it."
            )

    def _hash_inputs(self, prompts: PromptBundle) -> dict[str, str]:
        """Return the hash of each input that determines the run, by name."""
        schemas = [dataclasses.asdict(schema) for schema in self.toolkit.schemas]
        # The user prompt is left out: it differs with every episode.
        texts = {"tools": json.dumps(schemas, sort_keys=True), "prompts": prompts.system}
        texts |= user_code_texts(self.planner, self.options)
        if task_file := self.episode.sim_thread.task.source:
            texts["bddl"] = task_file
        if override := read_overrides(self.options).get("user"):
            texts["user_prompt"] = override
        return {name: files.digest(text) for name, text in texts.items()}

    def _keep_bound_system_prompt(
        self, prompts: PromptBundle, history: Sequence[Message]
    ) -> tuple[PromptBundle, str | None]:
        """Return the prompts to use, and any message that updates the system prompt.

        A provider may bind a reply's reasoning to the system prompt that it was made under. That
        prompt is then kept, provided that a message can express the change.
        """
        if not any(message.native and message.native.prefix for message in history):
            return prompts, None
        earlier = self.episode.transcript.system_prompt_of(history[-1])
        if (update := system_update(earlier, prompts.system)) is None:
            return prompts, None
        updates = [m.text for m in history if m.text.startswith(SYSTEM_UPDATE)]
        in_force = updates[-1] if updates else system_update(earlier, earlier)
        return dataclasses.replace(prompts, system=earlier), None if update == in_force else update

    def _supervise(self) -> None:
        try:
            result = None
            try:
                result = self._run_to_end()
            finally:
                release_code(self.options)
                self._announce_end(result or self.episode.result)
            self._outcome.set_result(result)
        except BaseException as error:  # `wait` raises it.
            self._outcome.set_exception(error)
        self._session = None
        self.episode.events.notify_changed()

    def _announce_end(self, result: Result) -> None:
        """End the run's spans and tell the listeners, on the simulator thread if that is open."""

        def announce() -> None:
            self.run_state.spans.end(result, unanswered=self.run_state.awaits_reply)
            self.episode.events.emit(RunFinished(result))

        try:
            self.episode.sim_thread.executor.call(announce)
        except SessionClosedError:
            announce()

    def _run_to_end(self) -> Result:
        """Start the planner, wait for the run to end or time out, and write its files."""
        run_state = self.run_state
        limit_s = self.options.planner_timeout_s
        planner_thread = AsyncThread(self._run_planner, "rpent-planner")
        warm_up_deadline = time.monotonic() + _WARM_UP_S
        while not self._warmed_up.is_set():
            if run_state.ended.wait(0.01) or time.monotonic() > warm_up_deadline:
                break
        if self.options.interactive or not self.planner.uses("planner_timeout_s"):
            run_state.ended.wait()
        while not run_state.ended.wait(max(limit_s - run_state.clock.elapsed_s, _LEAST_WAIT_S)):
            if run_state.clock.elapsed_s >= limit_s and not self.debugger.pending:
                run_state.time_out()
        assert run_state.ending
        if run_state.ending.reason == "finish":
            planner_thread.join(_GRACE_S)
        elif run_state.awaits_reply:
            planner_thread.join(_LATE_REPLY_S)
        planner_thread.cancel()
        if not planner_thread.join(self.planner.wind_down_s):
            run_state.add_note("It still blocks. Its thread is left behind, and can make no call.")
        executor = self.episode.sim_thread.executor
        result = executor.call(self._close)
        if self.episode.write_error:
            return result
        try:
            self._write_artifacts()
        except OSError as error:
            executor.call(functools.partial(run_state.fail_after_end, error))
            return self.episode.result
        return result

    def _write_artifacts(self) -> None:
        """Write what is made from the saved run: a notebook or a policy, and a video."""
        assert self.run_state.ending
        if self.options.policy_mode != "tools":
            from rpent_nb.export.artifacts import write_run_artifacts

            write_run_artifacts(self.episode.writer, self.options)
        if self.options.video and self.run_state.ending.reason != "stopped":
            from rpent_nb.export.video import write_video

            write_video(RunReader(self.episode.writer.path, self.episode.sim_thread))

    def _close(self) -> Result:
        self.last = self.episode.tree.head
        self.run_state.close()
        return self.episode.result

    def _on_ground_truth(self, what: str) -> None:
        if not self.episode.result.privileged:  # Later reads need not wait for the simulator.
            with contextlib.suppress(SessionClosedError):
                self.episode.sim_thread.executor.call(lambda: self.run_state.mark_privileged(what))

    async def _run_planner(self) -> None:
        try:
            self.planner.warm_up()
            self.run_state.clock.restart()
            self._warmed_up.set()
            self.run_state.require_running()
            prompts = self._prompts
            if journal := self.toolkit.journal:
                prompts = await asyncio.to_thread(journal.catch_up, self.toolkit, prompts)
            is_ours = is_built_in(self.planner)
            with (
                ground_truth.watch(self._on_ground_truth, own_threads=not is_ours),
                self.run_state.spans.as_current(),
            ):
                work = self.planner.run(
                    prompt_bundle=prompts,
                    toolkit=self.toolkit,
                    output_dir=self.episode.writer.path,
                )
                if inspect.isawaitable(work):  # A plain `def run` has done its work by now.
                    await work
        except RunEnded:
            pass
        except BaseException as error:  # The one boundary that turns a fault into a result.
            self.run_state.fail(error)
        self.run_state.end("no_tool_call")
