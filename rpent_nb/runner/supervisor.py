"""The one run loop: a planner at work on an episode, on threads of its own."""

import dataclasses
import inspect
import json
import threading
import time
import weakref
from collections.abc import Mapping, Sequence
from concurrent import futures
from typing import Any

from rpent_nb._util.async_thread import AsyncThread
from rpent_nb._util.threads import BackgroundThread
from rpent_nb._util.versions import versions
from rpent_nb.config.options import Options
from rpent_nb.episode.episode import Episode
from rpent_nb.errors import RunEnded
from rpent_nb.record.events import CallHeld
from rpent_nb.record.proposal import Proposal
from rpent_nb.record.reader import RunReader
from rpent_nb.record.result import Result
from rpent_nb.record.trace import CallRecord
from rpent_nb.record.transcript import Message
from rpent_nb.runner import intervention_messages
from rpent_nb.runner import planner as planners
from rpent_nb.runner import prompts as prompt_bundle
from rpent_nb.runner.debugger import CallDebugger
from rpent_nb.runner.planner_dispatcher import PlannerDispatcher
from rpent_nb.runner.planner_toolkit import PlannerToolkit
from rpent_nb.runner.replay.source import with_replayed_options
from rpent_nb.runner.run_state import RunState
from rpent_nb.sandbox import backends
from rpent_nb.tools import user_tools

_GRACE_S = 2.0
_WARM_UP_S = 60.0  # After this, the time limit runs even if the planner is still warming up.
_LEAST_WAIT_S = 0.05


class RunSupervisor:
    """One thread runs the planner. Another keeps the time and writes the ending, so that a planner
    that blocks can't keep a run from ending.

    Args:
        episode: What it works on.
        keywords: Its options as they were given. Bad ones raise `UsageError`.
        fixed: The session's options, whose tools it has too.

    Attributes:
        given: The options as they were given, and `options` those that the planner uses.
        hint: A person's words, for before its first turn.
        first: The last call before it, if it began a conversation of its own.
        last: The last call of its branch, once it has ended.
    """

    def __init__(self, episode: Episode, keywords: Mapping[str, Any], fixed: Options) -> None:
        self.episode, self.keywords = episode, with_replayed_options(keywords)
        self.planner, self.given = planners.resolve_planner(fixed.with_session_tools(self.keywords))
        self.options = planners.without_ignored(self.planner, self.given)
        self.run_state = RunState(episode, self.options, has_model=self.planner.is_model_driven)
        self.debugger = CallDebugger(episode, self.run_state)
        self.calls = PlannerDispatcher(episode, self.options, self.run_state, self.debugger)
        self.toolkit = PlannerToolkit(episode, self.options, self.run_state, self.calls)
        self.hint: str | None = None
        self.first: int | None = None
        self.last: int | None = None
        self._outcome: futures.Future[Result] = futures.Future()
        self._warm = threading.Event()
        self._supervisor = BackgroundThread(self._supervise, "rpent-run")
        self._session: object = None

    @property
    def done(self) -> bool:
        """Whether the run has ended and its result is saved."""
        return self._outcome.done()

    def begin(self, session: object, calls: Sequence[CallRecord]) -> None:
        """On the owner thread: set to work, and go on with any conversation that led to `calls`.

        A dropped `session` closes. It is kept from that, except while only a person could go on.
        """
        weak, episode = weakref.ref(session), self.episode

        def on_hold(proposal: Proposal | None) -> None:
            if proposal:
                episode.sim_thread.executor.submit(lambda: episode.events.emit(CallHeld(proposal)))
            self._session = None if proposal else weak()

        if self.hint:
            self.calls.post(self.hint)
        self._prompts = self._open(calls)
        self._session, self.debugger.on_hold = session, on_hold
        self._supervisor.start()

    def wait(self, timeout: float | None = None) -> Result:
        """The result, once the run has ended."""
        if not self.done:
            self.debugger.require_free_thread()
        if not futures.wait([self._outcome], timeout).done:
            hint = " It is paused: use step(), resume() or stop()." if self.debugger.paused else ""
            raise TimeoutError(f"The run is still going after {timeout} s.{hint}")
        self._supervisor.join()
        return self._outcome.result()

    def _open(self, calls: Sequence[CallRecord]) -> prompt_bundle.PromptBundle:
        episode, run_state, transcript = self.episode, self.run_state, self.episode.transcript
        state = self.toolkit.observe()
        episode.end_raw_series()
        self.calls.last_seen = episode.tree.head
        prompts = prompt_bundle.render_prompts(
            episode.sim_thread.robot, episode.task, self.options, state
        )
        history = transcript.history(calls)
        prompts, update = self._keep_bound_system_prompt(prompts, history)
        run_state.open(versions(self.planner.packages), resumed=bool(history))
        if self.options.runs_code:
            episode.note_sandbox(backends.choose(self.options))
        schemas = [dataclasses.asdict(schema) for schema in self.toolkit.schemas]
        run_state.add_hash("tools", json.dumps(schemas, sort_keys=True))
        if self.options.tools:
            episode.note_user_tools(user_tools.find(self.options.tools))
            run_state.add_hash("user_tools", user_tools.source_text(self.options.tools))
        if task_file := episode.sim_thread.task.source:
            run_state.add_hash("bddl", task_file)
        # The user prompt is left out: it differs with every episode.
        run_state.add_hash("prompts", prompts.system)
        if override := prompt_bundle.read_overrides(self.options).get("user"):
            run_state.add_hash("user_prompt", override)
        transcript.begin_run(prompts.system, history)
        if not history:
            self.first = episode.tree.head
            transcript.add(prompts.images, role="user", text=prompts.user)
        elif told := intervention_messages.changes(episode.tree, history[-1].last_call):
            text = " ".join([*told, f"The state now: {state.text}"])
            history.append(transcript.add(state.images, role="user", text=text).model_copy())
        if update:
            history.append(transcript.add(role="user", text=update).model_copy())
        return dataclasses.replace(prompts, history=tuple(history))

    def _keep_bound_system_prompt(
        self, prompts: prompt_bundle.PromptBundle, history: Sequence[Message]
    ) -> tuple[prompt_bundle.PromptBundle, str | None]:
        """Keep the system prompt that earlier reasoning is bound to, if a message can update it."""
        if not any(message.native and message.native.prefix for message in history):
            return prompts, None
        earlier = self.episode.transcript.system_prompt_of(history[-1])
        if (update := prompt_bundle.system_update(earlier, prompts.system)) is None:
            return prompts, None
        updates = [m.text for m in history if m.text.startswith(prompt_bundle.SYSTEM_UPDATE)]
        in_force = updates[-1] if updates else prompt_bundle.system_update(earlier, earlier)
        return dataclasses.replace(prompts, system=earlier), None if update == in_force else update

    def _supervise(self) -> None:
        try:
            self._outcome.set_result(self._see_through())
        except BaseException as error:  # A full disk, say: `wait` raises it.
            self._outcome.set_exception(error)
        self._session = None
        self.episode.events.notify_changed()

    def _see_through(self) -> Result:
        run_state, limit = self.run_state, self.options.planner_timeout_s
        job = AsyncThread(self._work, "rpent-planner")
        patience = time.monotonic() + _WARM_UP_S
        while not (
            self._warm.is_set() or run_state.ended.wait(0.01) or time.monotonic() > patience
        ):
            pass
        if self.options.interactive:
            run_state.ended.wait()
        while not run_state.ended.wait(max(limit - run_state.clock.elapsed_s, _LEAST_WAIT_S)):
            if run_state.clock.elapsed_s >= limit and not self.debugger.pending:
                run_state.time_out()
        assert run_state.ending
        if run_state.ending.reason == "finish":
            job.join(_GRACE_S)
        job.cancel()
        if not job.join(self.planner.wind_down_s):
            run_state.add_note("It still blocks. Its thread is left behind, and can make no call.")
        result = self.episode.sim_thread.executor.call(self._close)
        if self.options.policy_mode != "tools":
            from rpent_nb.export.artifacts import write_run_artifacts

            write_run_artifacts(self.episode.writer, self.options)
        if self.options.video and run_state.ending.reason != "stopped":
            from rpent_nb.export.video import write_video

            write_video(RunReader(self.episode.writer.path, self.episode.sim_thread))
        return result

    def _close(self) -> Result:
        self.last = self.episode.tree.head
        self.run_state.close()
        return self.episode.result

    async def _work(self) -> None:
        try:
            self.planner.warm_up()
            self.run_state.clock.restart()
            self._warm.set()
            self.run_state.require_running()
            work = self.planner.run(
                prompt_bundle=self._prompts,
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
