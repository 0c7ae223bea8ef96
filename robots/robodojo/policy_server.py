"""`PolicyServer`: it answers RoboDojo's client, and makes an ordinary run of each trial."""

import contextlib
import itertools
import os
import queue
import threading
import time
import traceback
from collections.abc import Callable
from pathlib import Path
from typing import Any, Self

from pydantic import ValidationError

from rpent_nb._util.display import front_end
from rpent_nb._util.files import relative_to_cwd
from rpent_nb._util.redaction import redact
from rpent_nb._util.sanitize import format_validation_error
from rpent_nb._util.signals import wait_interruptibly
from rpent_nb._util.threads import BackgroundThread
from rpent_nb.config.options import Options
from rpent_nb.episode.tool_table import tool_table
from rpent_nb.errors import RPentError, UsageError, format_error, pluralize, short_repr
from rpent_nb.record.proposal import Breakpoints
from rpent_nb.record.result import Result
from rpent_nb.robots.robodojo.codec import ClientError
from rpent_nb.robots.robodojo.listener import ClientListener
from rpent_nb.robots.robodojo.rig import load_rig
from rpent_nb.robots.robodojo.robot import CameraAbilities, RoboDojo, opening
from rpent_nb.robots.robodojo.serve import ServeSettings, run_options
from rpent_nb.robots.robodojo.trial import TICK_S, ClientTrial, TrialEnding
from rpent_nb.runner.planner import resolve_planner
from rpent_nb.session.episode_view import EpisodeView
from rpent_nb.session.run_keywords import RunKeywords
from rpent_nb.session.series import SessionSeries, end_run, halt_run, record_report
from rpent_nb.session.session import Session

_LAST_WORD_S = 120.0  # How long a planner that has solved its trial gets to call `finish`.


class PolicyServer(SessionSeries):
    """A policy server for RoboDojo's evaluation client. It serves in the background from the start.

    Each trial gets a `Session` and a run of the planner. When the run ends, the client judges the
    scene, and the session closes. Displaying the server in a notebook shows the present trial's
    panel. Use it in a `with` block, or call `close`.

    Args:
        break_on: Breakpoints for each trial's run, as for `Run.break_on`.
        on_session: Called with each trial's session before its planner starts, on the server's
            thread. It may add tools, or subscribe to events.
        **options: The flags of `rpent serve robodojo`, as keywords: `port`, `rig`, `paused`,
            `planner`, `model` and so on. `output_dir` gets a folder for each trial.

    Attributes:
        settings: The server's own settings.
        url: What the client connects to, with the token if there is one.
        results: The result of each trial that has ended.
        problems: What has gone wrong outside a run, as sentences. A repeat is listed once.

    Raises:
        UsageError: If an option is wrong, or a port is in use.

    Example:
        >>> server = PolicyServer(port=19000, rig="arx_x5", model="openai:gpt-5", paused=True)
        >>> run = server.next_trial().latest_run
        >>> run.step()
    """

    def __init__(
        self,
        *,
        break_on: Breakpoints = None,
        on_session: Callable[[Session], object] | None = None,
        **options: Any,
    ) -> None:
        super().__init__()
        own = {name: options.pop(name, None) for name in ServeSettings.model_fields}
        try:
            self.settings = ServeSettings(**{k: v for k, v in own.items() if v is not None})
        except ValidationError as error:
            problem = format_validation_error(error, hidden=("token",))
            raise UsageError(f"Bad option {problem}") from None
        self._rig = load_rig(self.settings.rig)
        given = RunKeywords(options)
        self._options = self._check(given)
        self._keywords = dict(
            given.without("dashboard", "dashboard_port", "dashboard_host", "output_dir")
        )
        self._break_on, self._on_session = break_on, on_session
        self.results: list[Result] = []
        self.problems: list[str] = []
        self._trials = queue.SimpleQueue[ClientTrial]()
        self._changed = threading.Condition()
        self._handed_out: Session | None = None
        self._end_wanted, self._is_closing = threading.Event(), False
        self._listener = ClientListener(self.settings, self._trials.put, self._report)
        self.url = self._listener.url
        self.status = f"Waiting for a client at {self._listener.address}."
        try:
            if self._options.dashboard:
                front_end().serve_dashboard(
                    self, self._options.dashboard_port, self._options.dashboard_host
                )
        except BaseException:
            self._listener.close()
            raise
        self._thread = BackgroundThread(self._serve, "rpent-policy-server")
        self._thread.start()

    def next_trial(self, timeout: float | None = None) -> Session:
        """Wait for a trial in progress that this has not returned yet, and return its session.

        Its `latest_run` is the planner's run, unless the server is `manual`.

        Args:
            timeout: The most seconds to wait, or None for no limit.

        Raises:
            TimeoutError: If no trial begins in time.
            UsageError: If the server has closed.
        """

        def has_new() -> bool:
            return self.in_trial and self.session is not self._handed_out

        self._wait_for(lambda: has_new() or self.closed, timeout, "No trial began")
        if self.closed or self.session is None:
            raise UsageError("The server has closed, so no trial will begin.")
        self._handed_out = self.session
        return self._handed_out

    def end_trial(self) -> None:
        """Stop any run, and have the client judge the scene as it stands. This does not wait."""
        self._end_wanted.set()

    def wait(self, trials: int | None = None, timeout: float | None = None) -> list[Result]:
        """Wait for trials to end, and return `results`.

        Args:
            trials: Return once this many have ended in all. By default, once the server has closed,
                as it does by itself after its setting `trials`.
            timeout: The most seconds to wait, or None for no limit.

        Raises:
            TimeoutError: If that does not happen in time.
        """

        def is_done() -> bool:
            return self.closed or (trials is not None and len(self.results) >= trials)

        self._wait_for(is_done, timeout, "The trials did not end")
        if self.closed:
            self._thread.join()
        return list(self.results)

    def close(self) -> None:
        """Stop any run, save its record, and free the port. The client gets an error."""
        self._is_closing = True
        if self.session:  # First, or a quick planner would finish on seeing its call refused.
            halt_run(self.session)
        self._listener.close()
        if threading.current_thread() is not self._thread:
            self._thread.join()

    def _check(self, given: RunKeywords) -> Options:
        """Refuse, before any client connects, the options with which no trial could run."""
        if refused := sorted(given.keys() - set(run_options())):
            raise UsageError(
                f"rpent serve robodojo takes no --{refused[0].replace('_', '-')}. The client "
                "chooses each episode, and its two arms are driven by the planner's tools alone."
            )
        keywords = {**given, "robot": "robodojo"}
        if self.settings.manual:
            options = Options.build(**{k: v for k, v in keywords.items() if k != "planner"})
        else:
            options = resolve_planner(keywords)[1]
        robot = RoboDojo()
        undecided = {name for group in robot.optional_tools for name in group.tools}
        disabled = [name for name in options.disabled_tools if name not in undecided]
        tool_table(robot, options.model_copy(update={"disabled_tools": disabled}))
        if (folder := options.output_dir) and folder.exists() and not folder.is_dir():
            raise UsageError(f"{relative_to_cwd(folder)} is not a folder.")
        return options

    def _serve(self) -> None:
        try:
            for number in itertools.islice(itertools.count(), self.settings.trials):
                if (trial := self._next_request()) is None:
                    break
                try:
                    self._run_trial(trial, number)
                except Exception as error:  # One trial's fault must not end the evaluation.
                    if not isinstance(error, RPentError | OSError):
                        traceback.print_exception(error)
                    problem = redact(format_error(error), self._options.secrets)
                    trial.end(TrialEnding(error=f"The policy server failed: {problem}"))
                    self.in_trial, self.status = False, "Waiting for the next trial."
                    self._report(f"Trial {number + 1} failed: {problem}")
        finally:
            self._listener.close()
            self.closed = True
            self.status = f"The server has closed, after {pluralize(len(self.results), 'trial')}."
            self._announce()

    def _next_request(self) -> ClientTrial | None:
        while not self._is_closing:
            with contextlib.suppress(queue.Empty):
                return self._trials.get(timeout=TICK_S)
        return None

    def _run_trial(self, trial: ClientTrial, number: int) -> None:
        self._end_wanted.clear()
        with self._open_session(trial, number) as session:
            self.session = session
            warning = CameraAbilities.of(trial.first, self._rig).warning
            self.status, self.problem = f"Trial {number + 1} is in progress.", ""
            if warning:
                self._report(warning)
            record_report(session, None, [*self._describe(trial), *filter(None, [warning])])
            if self._on_session:
                self._on_session(session)
            if not self.settings.manual:
                session.start(paused=self.settings.paused, break_on=self._break_on)
            self.in_trial = True
            self._announce()
            ending = self._follow(trial, session)
            self._conclude(trial, session, ending)
            self.in_trial = False
        self.results.append(result := session.result)
        self.status = f"Trial {number + 1} is over: {result.headline}. Waiting for the next."
        self._announce()

    def _open_session(self, trial: ClientTrial, number: int) -> Session:
        facts, options = trial.facts, self._options
        episode: dict[str, Any] = {
            "robot": "robodojo",
            "suite": facts.suite,
            "task": 0,
            "seed": number if facts.layout is None else facts.layout,
        }
        if facts.step_limit:
            episode["max_episode_steps"] = min(facts.step_limit, options.max_episode_steps)
        if options.output_dir:
            episode["output_dir"] = _free_folder(options.output_dir, facts.suite)
        with opening(trial, self._rig):
            return Session(**{**self._keywords, **episode})

    def _describe(self, trial: ClientTrial) -> list[str]:
        ids = (
            f"{key} {short_repr(trial.header.get(key))}" for key in ("evaluation_id", "trial_id")
        )
        adapter = "with" if trial.facts.has_adapter else "without"
        return [f"client: {', '.join(ids)}, {adapter} the adapter", f"rig: {self._rig!r}"]

    def _follow(self, trial: ClientTrial, session: Session) -> TrialEnding:
        """Wait for the client to end the trial, and tell it once nothing more will be done."""
        while not (ending := trial.wait(TICK_S)):
            run = session.latest_run
            if self._end_wanted.is_set() or not EpisodeView(session).loaded:
                if run:
                    run.stop()
                trial.release()
            # A person who stops a run may go on by hand, or with another.
            reason = run.wait().termination_reason if run and run.done else None
            if reason not in (None, "stopped") and not self.settings.manual:
                trial.release()
        return ending

    def _conclude(self, trial: ClientTrial, session: Session, ending: TrialEnding) -> None:
        """End the run if it is still going, and record what the client said."""
        if not EpisodeView(session).loaded:
            self._report(
                f"The session was closed in mid-trial, so its record lacks the client's "
                f"success={ending.solved}. Use end_trial(), which closes it afterwards."
            )
            return
        run, deadline = session.latest_run, time.monotonic() + _LAST_WORD_S
        while ending.solved and run and not run.done and time.monotonic() < deadline:
            if self._is_closing or self._end_wanted.is_set():
                break
            with contextlib.suppress(TimeoutError):
                run.wait(TICK_S)
        if run and ending.by_server:
            run.stop()
        end_run(session, ClientError(ending.error) if ending.error else None)
        notes = [
            f"client: {pluralize(trial.requests, 'request')}, and "
            f"{pluralize(trial.idle_steps, 'step')} spent waiting for the planner",
            f"client: success={ending.solved}",
        ]
        if ending.error:
            notes.append(f"client: {ending.error}")
        record_report(session, ending.solved, notes)
        if ending.error and session.result.planner_error != ending.error:
            self._report(ending.error)

    def _report(self, problem: str) -> None:
        if self.problems[-1:] != [problem]:
            self.problems.append(problem)
        self.problem = problem
        self._announce()

    def _announce(self) -> None:
        super()._announce()
        with self._changed:
            self._changed.notify_all()

    def _wait_for(self, is_ready: Callable[[], bool], timeout: float | None, what: str) -> None:
        def wait(seconds: float | None) -> bool:
            with self._changed:
                return self._changed.wait_for(is_ready, seconds)

        if not wait_interruptibly(wait, timeout):
            raise TimeoutError(f"{what} within {timeout} s. {self.status}")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"<PolicyServer at {self._listener.address}: {self.status}>"


def _free_folder(parent: Path, suite: str) -> Path:
    """Return a folder for a trial, numbered after those that are there."""
    taken = os.listdir(parent) if parent.is_dir() else []
    numbers = [int(start) for name in taken if (start := name.partition("-")[0]).isdecimal()]
    return parent / f"{max(numbers, default=0) + 1:04}-{suite}"
