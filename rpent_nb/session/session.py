"""A loaded scene and its current episode: the object that a notebook holds."""

import atexit
import weakref
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, Self

from rpent_nb._util import display
from rpent_nb._util.arrays import Image
from rpent_nb.config.options import Options
from rpent_nb.env.sim_thread import SimThread
from rpent_nb.env.task_lookup import find_task
from rpent_nb.episode.dispatcher import ToolDispatcher
from rpent_nb.episode.episode import Episode
from rpent_nb.errors import UsageError, pluralize
from rpent_nb.record.branches import Branches
from rpent_nb.record.call_tree import last_id
from rpent_nb.record.events import Event, EventBus
from rpent_nb.record.proposal import Breakpoints
from rpent_nb.record.result import Result
from rpent_nb.record.trace import Trace
from rpent_nb.record.writer import RunWriter
from rpent_nb.runner.prompts import PromptBundle, render_prompts
from rpent_nb.runner.replay.source import ReplaySource, with_replayed_episode
from rpent_nb.session import option_inheritance
from rpent_nb.session.controller import EpisodeController
from rpent_nb.session.flash_plans import PathName
from rpent_nb.session.open_episode import ResumePoint, default_name, first_result, open_episode
from rpent_nb.session.run import Run
from rpent_nb.session.saved_run import SavedRun
from rpent_nb.session.session_tools import SessionTools


class Session(SessionTools, display.LiveDisplay):
    """A scene in the simulator, with one episode at a time. Any thread may use it.

    Args:
        **options: The flags of `rpent run`, as keywords: `suite`, `task`, `seed`, `output_dir` and
            so on. Those that concern planners become the defaults of `run`.
    """

    def __init__(self, **options: Any) -> None:
        self._open(options, None)

    @classmethod
    def _reopen(
        cls, saved: SavedRun, step: int, branch: str | None, options: Mapping[str, Any]
    ) -> Self:
        session, place = cls.__new__(cls), ResumePoint.find(saved, step, branch)
        session._open(option_inheritance.for_session(saved.result, options), place)
        return session

    def _open(self, options: Mapping[str, Any], place: ResumePoint | None) -> None:
        self._given = Options.given(with_replayed_episode(options))
        self.options = Options()
        self.options = self._build_options()
        for name in ("tools", "disabled_tools"):  # From now on only `options` has these.
            self._given.pop(name, None)
        for name in self._given.keys() & {
            "output_dir",
            "bddl",
            "replay",
        }:  # The working directory may change.
            self._given[name] = getattr(self.options, name)
        if self.options.replay:
            ReplaySource.read(self.options.replay)  # A bad one is refused before the scene loads.
        self._saved, self._resumes = place.saved.result if place else None, place is not None
        self._events = EventBus()
        self._live = EpisodeController(open_episode(self.options, place, self._events))
        self._first_directory = self.output_dir
        self._close = weakref.finalize(self, self._live.close)
        # Registered after loading, so that it runs before the GL driver's own exit hook.
        atexit.register(self._close)
        try:
            display.serve(self, self.options)
        except UsageError:
            self.close()
            self._episode.directory.release()
            raise

    @property
    def _episode(self) -> Episode:
        return self._live.episode

    @property
    def _stage(self) -> SimThread:
        return self._live.episode.stage

    @property
    def instruction(self) -> str:
        """What the robot is asked to do."""
        return self._episode.result.instruction

    @property
    def success(self) -> bool:
        """The simulator's verdict: whether the goal has held after any step of this branch."""
        return (self._inner.timeline if self._inner else self._episode).success

    @property
    def trace(self) -> Trace:
        """The current branch's calls."""
        if self._stage.raw_access_granted and not self._episode.in_call:
            self._live.sync()
        return Trace(self._episode.branch)

    @property
    def branches(self) -> Branches:
        """Every branch, by name. `branches.compare(one, other)` sets two side by side."""
        return Branches(self._episode.tree, self.result, self._episode.frame)

    @property
    def latest_run(self) -> Run | None:
        """The episode's run that is in progress, or else its last."""
        return Run(self, self._live.loop) if self._live.loop else None

    @property
    def images(self) -> Mapping[str, Image]:
        """What the cameras see now. Looking takes no place in the trace."""
        if self._inner:
            return self._inner.frame()
        self._live.sync()
        return self._episode.frame(self._episode.row(), self.options.image_side)

    @property
    def result(self) -> Result:
        """The contents of `result.json`, brought up to date."""
        self._live.sync()
        return self._episode.result

    @property
    def output_dir(self) -> Path:
        """The current episode's run directory."""
        return self._episode.directory.path

    def prompts(self, **options: Any) -> PromptBundle:
        """The prompts that a run with these options would get now. `print` shows them."""
        checked = self._build_options(**Options.given(options))
        state = ToolDispatcher(self._episode, checked).observe()
        return render_prompts(self._stage.robot, self._stage.task, checked, state)

    def start(
        self,
        *,
        paused: bool = False,
        break_on: Breakpoints = None,
        say: str | None = None,
        resume: bool | None = None,
        **options: Any,
    ) -> Run:
        """Set a planner to work from the present state, and return at once.

        Args:
            paused: Hold its first call, and each one after, until `Run.resume`.
            break_on: Breakpoints, as for `Run.break_on`.
            say: Words for the planner to hear before its first turn.
            resume: Go on with the conversation that led here. By default, only the first run of a
                reopened session does.
            **options: Flags of `rpent run`, for this run only. `planner` may also be a `Planner`.
        """
        return self._start({**self._given, **Options.given(options)}, paused, break_on, say, resume)

    def run(self, **options: Any) -> Result:
        """`start`, then wait for the result. An interrupt stops the run, and is raised again."""
        if options.get("paused") or options.get("break_on"):
            raise UsageError("run() blocks, so nobody could let a held call go. Use start().")
        run = self.start(**options)
        try:
            return run.wait()
        except KeyboardInterrupt:
            run.stop()
            raise

    def rewind(self, n: int) -> None:
        """Return, exactly, to the state after the first `n` calls, on a new branch.

        The calls that are undone stay on the old branch. A run in progress must be paused; its
        model is told with its next result.
        """
        self._live.move("rewind", lambda e: e.checkout(last_id(e.branch, n)))

    def checkout(self, branch: str) -> None:
        """Go, exactly, to the end of a branch. Calls then extend it."""
        self._live.move("check out", lambda e: e.checkout(e.tree.find(branch), branch))

    def name_branch(self, name: str, branch: str | None = None) -> None:
        """Give a branch a name. By default, the current one."""
        self._stage.owner.call(lambda: self._episode.rename(branch, name))

    def export(self, path: PathName, branch: str | None = None) -> Path:
        """Write a `.py` script or an `.ipynb` notebook of `robo` calls that reproduces a branch."""
        return SavedRun(self.result.output_dir).export(path, branch)

    def record_plan(
        self, memory_dir: PathName | None = None, *, author: str | None = None, force: bool = False
    ) -> Path:
        """Make a plan for `flash` from this solved branch, as `SavedRun.record_plan` does."""
        return SavedRun(self.result.output_dir).record_plan(memory_dir, author=author, force=force)

    def reset(
        self,
        seed: int | None = None,
        *,
        suite: str | None = None,
        task: int | None = None,
        bddl: PathName | None = None,
        robot_model: str | None = None,
    ) -> None:
        """Begin a new episode, in a sibling of the first directory.

        What is left out stays as it is. Another task or arm loads its scene. A task file is read
        again only if it is given again.
        """
        self._live.require_idle("reset")
        wanted = {"suite": suite, "task": task, "bddl": bddl, "robot_model": robot_model}
        changes, old = Options.given({"seed": seed, **wanted}), self._stage
        keeps_file = old.task.source is not None and changes.keys() <= {"seed"}
        changes = self._given_with(changes)
        options = self._build_options(**changes)
        robot, found = (old.robot, old.task) if keeps_file else find_task(options)
        new = old if found == old.task or old.closed else SimThread(robot, found)
        try:
            old.owner.call(lambda: self._reset(changes, old, new))
        finally:
            if new is not old:
                (old if self._stage is new else new).close()

    def subscribe(self, listener: Callable[[Event], object]) -> Callable[[], object]:
        """Hear of each `rpent_nb.events.Event`, on the simulator's thread. Returns the undoing."""
        return self._events.subscribe(listener)

    def close(self) -> None:
        """Stop any run, save, and free the simulator. Results and their images stay usable."""
        atexit.unregister(self._close)
        self._close()

    def _start(
        self,
        given: Mapping[str, Any],
        paused: bool,
        break_on: Breakpoints,
        say: str | None,
        resume: bool | None,
    ) -> Run:
        self._live.require_idle("start another")
        keywords = option_inheritance.for_run(self._saved, given)
        loop = self._live.create_run(self.options, keywords, paused, break_on, say)
        display.serve(self, loop.options)
        resumes = self._resumes if resume is None else resume
        self._live.begin(self, loop, lambda: loop.episode.branch if resumes else [])
        self._resumes = False
        return Run(self, loop)

    def _given_with(self, changes: Mapping[str, Any]) -> dict[str, Any]:
        """The keywords of another episode. A task file and a suite each take the other's place."""
        given = {**self._given, **changes}
        if path := changes.get("bddl"):
            given |= {name: changes.get(name) for name in ("suite", "task")}
            given["bddl"] = Options.build(bddl=path).bddl
        elif changes.get("suite", self._stage.task.suite) != self._stage.task.suite:
            given["bddl"] = None
        return given

    def _build_options(self, **changes: Any) -> Options:
        given = {**self._given, **changes}
        if not isinstance(given.get("planner", ""), str):
            del given["planner"]  # An object has no place in the options until it runs.
        return Options.build(**self.options.with_session_tools(given))

    def _reset(self, changes: Mapping[str, Any], old: SimThread, new: SimThread) -> None:
        self._live.require_idle("reset")
        if self._stage is not old:
            raise UsageError("Another reset has loaded another task meanwhile. Try again.")
        options = self._build_options(**changes)
        self._episode.record_external_writes()
        if new is not old and not options.output_dir:
            self._first_directory = self._first_directory.with_name(default_name(new.task))
        directory = RunWriter.first_free(self._first_directory)
        result = first_result(new.robot, new.task, options, directory)
        directory.write_task(result.task_file, new.task.source)
        self._episode.close()
        episode = new.owner.call(lambda: Episode(new, directory, result, self._events))
        self._given.update(changes)
        self.options, self._live.loop, self._live.episode = options, None, episode
        self._events.notify_changed()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __repr__(self) -> str:
        state = "solved" if self.success else "not solved"
        closed = "" if self._close.alive else ", closed"
        calls = pluralize(len(self._episode.branch), "call")
        return f"<Session {self._episode.result.episode}: {calls}, {state}{closed}>"
