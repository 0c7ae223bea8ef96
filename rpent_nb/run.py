"""The one run loop: a planner at work on an episode, on threads of its own."""

import dataclasses
import inspect
import json
import threading
import time
from concurrent import futures

from rpent_nb import prompt_bundle
from rpent_nb.episode import Episode, versions
from rpent_nb.errors import RunEnded, UsageError, brief
from rpent_nb.job import Job
from rpent_nb.ledger import Ledger
from rpent_nb.options import Options
from rpent_nb.planner import Planner
from rpent_nb.planner_toolkit import PlannerToolkit
from rpent_nb.result import Result

_GRACE_S = 2.0
_WARM_UP_S = 60.0  # After this, the time limit runs even if the planner is still warming up.


class Run:
    """A run in progress or over. `Session.start` makes one.

    One thread runs the planner. Another keeps the time and writes the ending, so that a planner
    that blocks can't keep a run from ending.
    """

    def __init__(
        self, episode: Episode, planner: Planner, options: Options, session: object
    ) -> None:
        self._episode, self._planner, self._options = episode, planner, options
        self._ledger = Ledger(episode, options, has_model=planner.uses("max_turns"))
        self._toolkit = PlannerToolkit(episode, options, self._ledger)
        self._outcome: futures.Future[Result] = futures.Future()
        self._warm = threading.Event()
        # The thread's argument keeps the session from closing, as a dropped one does, in mid-run.
        self._supervisor = threading.Thread(
            target=self._supervise, args=(session,), name="rpent-run", daemon=True
        )
        try:
            self._prompts = episode.stage.owner.call(self._open)
            self._supervisor.start()
        except KeyboardInterrupt:  # Nobody will get this run, so nobody else could stop it.
            self._ledger.end("stopped")
            episode.stage.owner.call(self._ledger.close)
            raise

    @property
    def done(self) -> bool:
        """Whether the run has ended and its result is saved."""
        return self._outcome.done()

    def wait(self, timeout: float | None = None) -> Result:
        """The result, once the run has ended. Raises `TimeoutError` after `timeout` seconds."""
        if not futures.wait([self._outcome], timeout).done:
            raise TimeoutError(f"The run is still going after {timeout} s.")
        self._supervisor.join()
        return self._outcome.result()

    def stop(self) -> Result:
        """Halt the robot, end the run as `stopped` unless it has ended, and return its result."""
        self._ledger.end("stopped")
        return self.wait()

    def say(self, text: str) -> None:
        """Tell the planner something. It hears before its next turn. This sets `intervened`."""
        if not isinstance(text, str) or not text.strip():
            raise UsageError(f"say takes some text, not {brief(text)}.")
        if self._ledger.ending:
            raise UsageError(f"The run has ended ({self._ledger.ending.reason}), so nobody hears.")
        self._toolkit.post(text.strip())

    def _open(self) -> prompt_bundle.PromptBundle:
        episode, ledger = self._episode, self._ledger
        state = self._toolkit.observe()
        prompts = prompt_bundle.render(
            episode.stage.robot, episode.stage.task, self._options, state
        )
        ledger.open(versions(self._planner.packages))
        schemas = [dataclasses.asdict(schema) for schema in self._toolkit.schemas]
        ledger.add_hash("tools", json.dumps(schemas, sort_keys=True))
        # The user prompt is left out: it differs with every episode.
        ledger.add_hash("prompts", prompts.system)
        if override := prompt_bundle.read_overrides(self._options).get("user"):
            ledger.add_hash("user_prompt", override)
        episode.transcript.add(role="system", text=prompts.system)
        episode.transcript.add(prompts.images, role="user", text=prompts.user)
        return prompts

    def _supervise(self, _session: object) -> None:
        try:
            self._outcome.set_result(self._see_through())
        except BaseException as error:  # A full disk, say: `wait` raises it.
            self._outcome.set_exception(error)

    def _see_through(self) -> Result:
        ledger, limit = self._ledger, self._options.planner_timeout_s
        job = Job(self._work, "rpent-planner")
        patience = time.monotonic() + _WARM_UP_S
        while not (self._warm.is_set() or ledger.ended.wait(0.01) or time.monotonic() > patience):
            pass
        if not ledger.ended.wait(None if self._options.interactive else limit):
            ledger.end("timeout", error=f"The planner ran past its limit of {limit:g} s.")
        assert ledger.ending
        if ledger.ending.reason == "finish":
            job.join(_GRACE_S)
        job.cancel()
        if not job.join(self._planner.wind_down_s):
            ledger.add_note("It still blocks. Its thread is left behind, and can make no call.")
        self._episode.stage.owner.call(ledger.close)
        if self._options.video and ledger.ending.reason != "stopped":
            from rpent_nb.saved import SavedRun
            from rpent_nb.video import write_video

            write_video(SavedRun(self._episode.directory.path, self._episode.stage))
        return self._episode.result

    async def _work(self) -> None:
        try:
            self._planner.warm_up()
            self._ledger.start_clock()
            self._warm.set()
            self._ledger.require_running()
            work = self._planner.run(
                prompt_bundle=self._prompts,
                toolkit=self._toolkit,
                output_dir=self._episode.directory.path,
            )
            if inspect.isawaitable(work):  # A plain `def run` has done its work by now.
                await work
        except RunEnded:
            pass
        except BaseException as error:  # The one boundary that turns a fault into a result.
            self._ledger.fail(error)
        self._ledger.end("no_tool_call")

    def __repr__(self) -> str:
        ending = self._ledger.ending
        state = f"ended: {ending.reason}" if ending else "running"
        return f"<Run of {self._options.planner} on {self._episode.result.episode}: {state}>"
