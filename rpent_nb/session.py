"""A loaded scene and its current episode: the object that a notebook holds."""

import atexit
import contextlib
import datetime
import threading
import weakref
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from rpent_nb import planner as planners
from rpent_nb import registry
from rpent_nb.display import RichDisplay
from rpent_nb.episode import Episode, first_result
from rpent_nb.errors import UsageError, brief
from rpent_nb.events import Event, Events
from rpent_nb.options import Options
from rpent_nb.owner import Closed
from rpent_nb.prompt_bundle import PromptBundle, render
from rpent_nb.result import Result
from rpent_nb.robo import Robo
from rpent_nb.robot import Image, Robot, Task
from rpent_nb.run import Run
from rpent_nb.run_directory import RunDirectory
from rpent_nb.sim import Sim
from rpent_nb.stage import Stage
from rpent_nb.tool_result import ToolResult
from rpent_nb.toolkit import Toolkit
from rpent_nb.trace import Trace


def find_task(options: Options) -> tuple[Robot, Task]:
    """The robot and task that options name. Quick."""
    robot = registry.robots.make(options.robot)
    if options.suite is None:
        raise UsageError(f"No suite was given. Choose from: {', '.join(robot.suites())}.")
    return robot, robot.task(options.suite, options.task, options.seed)


def _claim_directory(options: Options) -> RunDirectory:
    if options.output_dir:
        return RunDirectory(options.output_dir)
    name = f"{datetime.datetime.now():%Y%m%d-%H%M%S}-{options.suite}-t{options.task}"
    return RunDirectory.first_free(Path("runs", name).absolute())


@dataclass
class _Live:
    """What must be wound up. It is apart from the session, so that a dropped one can close."""

    episode: Episode
    run: Run | None = None

    def close(self) -> None:
        stage = self.episode.stage
        if self.run and not self.run.done:
            if stage.owner.is_current:  # Stopping waits for this very thread.
                threading.Thread(target=self.close, daemon=True).start()
                return
            self.run.stop()
        stage.close(self.episode.close)


class Session(RichDisplay):
    """A scene in the simulator, with one episode at a time. Any thread may use it.

    Args:
        **options: The flags of `rpent run`, as keywords: `suite`, `task`, `seed`, `output_dir` and
            so on. Those that concern planners become the defaults of `run`.
    """

    def __init__(self, **options: Any) -> None:
        self._given = Options.given(options)
        self.options = self._build_options()
        robot, task = find_task(self.options)
        directory = _claim_directory(self.options)
        result = first_result(robot, task, self.options, directory)
        self._first_directory = directory.path
        self._events = events = Events()
        self._lock = threading.RLock()
        stage = None
        try:
            directory.write_result(result)
            self._stage = stage = Stage(robot, task)
            episode = stage.owner.call(lambda: Episode(self._stage, directory, result, events))
        except BaseException as error:
            if stage:
                stage.close()
            if isinstance(error, KeyboardInterrupt):
                directory.write_result(result.model_copy(update={"termination_reason": "stopped"}))
            else:
                directory.release()
            raise
        self._live = _Live(episode)
        self._close = weakref.finalize(self, self._live.close)
        # Registered after loading, so that it runs before the GL driver's own exit hook.
        atexit.register(self._close)

    @property
    def _episode(self) -> Episode:
        return self._live.episode

    @property
    def instruction(self) -> str:
        """What the robot is asked to do."""
        return self._episode.result.instruction

    @property
    def success(self) -> bool:
        """The simulator's verdict: whether the goal has held after any step of this branch."""
        return self._episode.success

    @property
    def trace(self) -> Trace:
        """The current branch's calls."""
        return self._episode.trace

    @property
    def images(self) -> Mapping[str, Image]:
        """What the cameras see now. Looking takes no place in the trace."""
        self._catch_up()
        return self._episode.frame(self.options.image_side)

    @property
    def result(self) -> Result:
        """The contents of `result.json`, brought up to date."""
        self._catch_up()
        return self._episode.result

    @property
    def output_dir(self) -> Path:
        """The current episode's run directory."""
        return self._episode.directory.path

    @property
    def robo(self) -> Robo:
        """The tools as methods."""
        return Robo(Toolkit(self._episode, self.options).tools, self.call)

    @property
    def sim(self) -> Sim:
        """The simulator itself."""
        return Sim(self)

    def call(self, tool: str, /, **arguments: Any) -> ToolResult:
        """Call a tool. A bad call raises an `RPentError` before anything moves."""
        return Toolkit(self._episode, self.options).dispatch(tool, **arguments)

    def prompts(self, **options: Any) -> PromptBundle:
        """The prompts that a run with these options would get now. `print` shows them."""
        checked = self._build_options(**Options.given(options))
        state = Toolkit(self._episode, checked).observe()
        return render(self._stage.robot, self._stage.task, checked, state)

    def start(self, **options: Any) -> Run:
        """Set a planner to work from the present state, and return at once.

        Args:
            **options: Flags of `rpent run`, for this run only. `planner` may also be a `Planner`.
        """
        given = Options.given(options)
        planner, checked = planners.choose({**self._given, **given})
        for name in given:
            fixed = getattr(self.options, name)
            if Options.flag(name).scope == "episode" and getattr(checked, name) != fixed:
                raise UsageError(
                    f"A run can't change {name} from {brief(fixed)}. Use reset(seed=...), or open "
                    "another session."
                )
        planners.warn_of_ignored(planner, checked)
        with self._lock:
            self._require_idle("start another")
            self._live.run = Run(self._episode, planner, checked, self)
            return self._live.run

    def run(self, **options: Any) -> Result:
        """`start`, then wait for the result. An interrupt stops the run, and is raised again."""
        run = self.start(**options)
        try:
            return run.wait()
        except KeyboardInterrupt:
            run.stop()
            raise

    def rewind(self, n: int) -> None:
        """Return, exactly, to the state after the first `n` calls of the trace."""
        with self._lock:
            self._require_idle("rewind")
            self._stage.owner.call(lambda: self._episode.rewind(n))

    def reset(self, seed: int | None = None) -> None:
        """Begin a new episode on the loaded scene, in a numbered sibling of the first directory.

        Args:
            seed: By default, the same seed again.
        """
        with self._lock:
            self._require_idle("reset")
            self._stage.owner.call(lambda: self._reset(self.options.seed if seed is None else seed))

    def subscribe(self, listener: Callable[[Event], object]) -> Callable[[], object]:
        """Hear of calls and model replies, on the simulator's thread. Returns the undoing."""
        return self._events.subscribe(listener)

    def close(self) -> None:
        """Stop any run, save, and free the simulator. Results and their images stay usable."""
        atexit.unregister(self._close)
        self._close()

    def _catch_up(self) -> None:
        """Record and save what was done directly to the simulator."""

        def job() -> None:
            self._episode.notice_writes()
            self._episode.save()

        with contextlib.suppress(Closed):
            self._stage.owner.call(job)

    def _build_options(self, **changes: Any) -> Options:
        given = {**self._given, **changes}
        if not isinstance(given.get("planner", ""), str):
            del given["planner"]  # An object has no place in the options until it runs.
        return Options.build(**given)

    def _reset(self, seed: int) -> None:
        options = self._build_options(seed=seed)
        robot, task = find_task(options)
        self._episode.notice_writes()
        directory = RunDirectory.first_free(self._first_directory)
        result = first_result(robot, task, options, directory)
        self._episode.close()
        self._live.episode = Episode(self._stage, directory, result, self._events)
        self._given["seed"], self.options = seed, options

    def _require_idle(self, action: str) -> None:
        if self._live.run and not self._live.run.done:
            raise UsageError(f"A run is in progress. Wait for it or stop it, then {action}.")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __repr__(self) -> str:
        state = "solved" if self.success else "not solved"
        closed = "" if self._close.alive else ", closed"
        calls = len(self._episode.branch)
        return f"<Session {self._episode.result.episode}: {calls} calls, {state}{closed}>"
