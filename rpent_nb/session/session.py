"""`Session`: a loaded scene and its current episode. It is the object that a notebook holds."""

import atexit
import contextlib
import functools
import warnings
import weakref
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any, Self, overload

from rpent_nb._util.arrays import Floats, Image
from rpent_nb._util.display import LiveDisplay, front_end
from rpent_nb._util.files import relative_to_cwd
from rpent_nb._util.live import LiveObject
from rpent_nb._util.signals import stop_on_signals
from rpent_nb.config.options import Options
from rpent_nb.diagnosis.findings import Diagnosis
from rpent_nb.env import ground_truth, loading
from rpent_nb.env.robot import Task
from rpent_nb.env.scene_inputs import is_outdated
from rpent_nb.env.sim_thread import SimThread
from rpent_nb.env.task_lookup import find_task
from rpent_nb.episode.dispatcher import ToolDispatcher
from rpent_nb.episode.episode import Episode
from rpent_nb.episode.raw_sim import Sim
from rpent_nb.episode.tool_runner import ToolRunner, active_user_tool
from rpent_nb.episode.tool_table import ToolTable, tool_table
from rpent_nb.errors import StorageError, UsageError, pluralize, unknown_name_message
from rpent_nb.export.training_set import TrainingSet
from rpent_nb.memory.keywords import explores, with_memory
from rpent_nb.record.attribution import SOLVED_AT_START
from rpent_nb.record.branches import Branches
from rpent_nb.record.events import Event, EventBus
from rpent_nb.record.proposal import Breakpoints
from rpent_nb.record.result import Result, format_folder, format_success
from rpent_nb.record.trace import Trace
from rpent_nb.record.writer import DirectoryLostError, RunWriter
from rpent_nb.runner.prompts import PromptBundle, render_prompts
from rpent_nb.runner.replay.source import ReplaySource, with_replayed_episode
from rpent_nb.session import attachment, option_inheritance
from rpent_nb.session.controller import Destination, EpisodeController
from rpent_nb.session.diagnosing import diagnose_episode
from rpent_nb.session.exploring.exploration import Exploration
from rpent_nb.session.exploring.explorer import Explorer
from rpent_nb.session.flash_plans import PathName
from rpent_nb.session.notebook_robo import notebook_robo
from rpent_nb.session.open_episode import (
    ResumePoint,
    apply_process_options,
    check_conditions,
    default_name,
    open_episode,
)
from rpent_nb.session.run import Follow, Run, wait_for_run
from rpent_nb.session.run_keywords import RunKeywords
from rpent_nb.session.saved_run import SavedRun
from rpent_nb.tools import user_tools
from rpent_nb.tools.result import Preview, ToolResult
from rpent_nb.tools.robo import Robo
from rpent_nb.tools.user_tools import F


class Session(LiveObject, LiveDisplay):
    """A robot in its scene, with one episode at a time. Any thread may use it.

    Displaying it in a notebook shows the panel. Use it in a `with` block, or call `close`.

    Args:
        **options: The flags of `rpent run`, as keywords: `suite`, `task`, `seed`, `output_dir` and
            so on. Those that concern planners become the defaults of `run`.

    Attributes:
        options: The session's validated options.

    Raises:
        UsageError: If an option is wrong, or the output directory holds a run already.
    """

    _send_instead = "Send its result, its trace, or its output_dir for rp.load."
    _exploration: Exploration | None = None

    def __init__(self, **options: Any) -> None:
        self._open(options)

    # The episode

    @property
    def instruction(self) -> str:
        """What the robot is asked to do."""
        return self._episode.result.instruction

    @property
    def success(self) -> bool | None:
        """The simulator's verdict: whether the goal has held after any step of this branch.

        It is None if the goal never has, and the robot can't tell whether it holds now.
        """
        self._note_verdict_read()
        return (self._calling_tool or self._episode).states.verdict

    @property
    def trace(self) -> Trace:
        """The calls of the current branch."""
        self._note_verdict_read()
        may_be_behind = self._sim_thread.raw_access_granted or self._episode.write_error
        if may_be_behind and not self._episode.in_call:
            self._controller.sync()
        return Trace(self._episode.branch)

    @property
    def branches(self) -> Branches:
        """Every branch, by name. `branches.compare(one, other)` sets two side by side."""
        return Branches(self._episode.tree, self.result, self._episode.states.images_at)

    @property
    def images(self) -> Mapping[str, Image]:
        """What each camera sees now. Looking adds no call to the trace."""
        if self._calling_tool:
            return self._calling_tool.frame()
        self._controller.sync()
        return self._episode.states.images(-1, self.options.image_side)

    @property
    def result(self) -> Result:
        """The contents of `result.json`, brought up to date."""
        self._note_verdict_read()
        self._controller.sync()
        return self._episode.result

    @property
    def output_dir(self) -> Path:
        """The current episode's run directory.

        Unless it was named with `output_dir=`, it is made at the first call or run, or else when
        you read this. So an episode in which nothing happens leaves no folder.

        Raises:
            StorageError: If it has to be made now, and that fails.
        """
        return (self._controller.setting_up or self._episode.writer).path

    def reset(
        self,
        seed: int | None = None,
        *,
        suite: str | None = None,
        task: int | None = None,
        bddl: PathName | None = None,
        robot_model: str | None = None,
        perturb: Mapping[str, float] | str | None = None,
        setup: Callable[[Self], object] | str | None = None,
        instruction: str | None = None,
        instructions: PathName | None = None,
        **robot_options: Any,
    ) -> None:
        """Begin a new episode, in a sibling of the first directory. What is left out is kept.

        Args:
            seed: Chooses the initial state.
            suite: Another suite. A change of suite, task or arm loads a new scene.
            task: Another task's number.
            bddl: A custom task file. It is read again at each reset, for as long as it exists.
            robot_model: Another arm.
            perturb: Other perturbations, in place of all the present ones. `{}` means none.
            setup: Another set-up function.
            instruction: Another wording. It lasts until the task changes.
            instructions: Another source of wordings.
            **robot_options: Episode options that the robot declares. A change loads a new scene.

        Raises:
            UsageError: If a run is in progress, there is no such episode, or its set-up fails.
            StorageError: If a write fails. The session is then in the old episode or the new one,
                and goes on once there is space.
        """
        self._require_idle("reset")
        changes = Options.given(
            {"seed": seed, "suite": suite, "task": task, "bddl": bddl, "robot_model": robot_model}
        )
        wording = {"instruction": instruction, "instructions": instructions}
        conditions = Options.given({"perturb": perturb, "setup": setup, **wording})
        old = self._sim_thread
        for name, value in Options.given(robot_options).items():
            if name not in old.task.episode_options:
                raise UsageError(
                    unknown_name_message("episode option", name, old.task.episode_options)
                )
            changes[name] = value
        given = self._given.for_episode(changes | conditions, old.task.suite)
        options = self._build_options(given)
        is_file_gone = options.bddl is not None and not options.bddl.exists()
        keeps_task_file = is_file_gone and changes.keys() <= {"seed"}
        robot, found = (old.robot, old.task) if keeps_task_file else find_task(options)
        check_conditions(robot, found, options)  # While the old episode can still go on.
        is_same_scene = found == old.task and type(robot) is type(old.robot)
        keeps_scene = old.closed or (is_same_scene and not is_outdated(old.robot, old.task))
        with loading.shown():
            new = old if keeps_scene else SimThread(robot, found)
        try:
            old.executor.call(lambda: self._replace_episode(given, old, new))
        finally:
            if new is not old:
                unused = old if self._sim_thread is new else new
                unused.close()
        self._warn_if_solved_at_start(stacklevel=3)
        self._controller.require_saved()

    def subscribe(self, listener: Callable[[Event], object]) -> Callable[[], object]:
        """Have a function called with each event, on the simulator thread.

        Args:
            listener: It gets one of the events in `rpent_nb.record.events`.

        Returns:
            A function that unsubscribes it.
        """
        return self._events.subscribe(listener)

    def close(self) -> None:
        """Stop any run, save, and free the simulator. Results and their images stay usable.

        Raises:
            StorageError: If the record can't be saved. Call this again once there is space.
        """
        if self._controller.setting_up:
            raise UsageError("A session can't be closed while its set-up function runs.")
        if self._exploration:
            self._exploration.stop()
        atexit.unregister(self._close)
        with contextlib.suppress(StorageError):
            self._close()
        with contextlib.suppress(DirectoryLostError):
            self._controller.require_saved()

    # Tools

    @property
    def tools(self) -> ToolTable:
        """The definitions of `robo`'s methods, by name. Each has a `schema`."""
        return self._calling_tool.table if self._calling_tool else self._dispatcher().tools

    @property
    def robo(self) -> Robo:
        """The tools as methods: `s.robo.move_to([0, 0, 0.3])`."""
        # A user-defined tool keeps our own API, whichever its caller has.
        api = None if self._calling_tool else self.options.pyrua_robot
        return notebook_robo(api, self.tools.values(), self.call, self.instruction, self._read)

    @property
    def sim(self) -> Sim:
        """Direct access to the simulator, below the tools."""
        ground_truth.note_read("reached the simulator")
        return Sim(lambda: self._episode.states, lambda: self.options, self._raw_step)

    def call(self, tool: str, /, **arguments: Any) -> ToolResult:
        """Call a tool, and wait for its result.

        Args:
            tool: The tool's name. `python` runs a cell in the sandbox.
            **arguments: Its arguments.

        Raises:
            ToolError: If the call is invalid, in which case nothing has moved, or if it fails.
            StorageError: If the record can't be saved. The call is in the trace if it has run, and
                is saved once there is space.
        """
        if self._calling_tool:
            return self._calling_tool.call(tool, **arguments)
        self._note_verdict_read()
        result = self._dispatcher().dispatch(tool, **arguments)
        self._controller.require_saved()
        return result

    def preview(self, tool: str, /, **arguments: Any) -> Preview:
        """Try a call out. Nothing is recorded, and the robot is put back.

        Args:
            tool: The tool's name.
            **arguments: Its arguments.

        Returns:
            What the call would give, with the path of the hand.

        Raises:
            ToolError: If the call is invalid or would fail.
            UsageError: If the robot can't restore its state. It has not moved then.
        """
        ground_truth.note_read("previewed a call")
        dispatcher = self._dispatcher()
        return dispatcher.preview(dispatcher.check(tool, arguments), raising=True)

    @overload
    def tool(self, function: F, /, *, privileged: bool | None = ...) -> F: ...
    @overload
    def tool(self, /, *, privileged: bool | None = ...) -> Callable[[F], F]: ...
    def tool(
        self, function: F | None = None, /, *, privileged: bool | None = None
    ) -> F | Callable[[F], F]:
        """Add a typed function as a tool, in place of any tool of that name. It is a decorator.

        A person can call it at once, and a planner from its next run or fork.

        Args:
            function: As for `rpent_nb.tool`. It may also use this session.
            privileged: Say False only if it hands out no ground truth, and does not act on any.

        Raises:
            UsageError: If no model could be told of the function, as when an argument has no type.
        """

        def add(function: F) -> F:
            if privileged is not None:
                user_tools.tool(function, privileged=privileged)
            (name,) = user_tools.find([function])
            kept = [one for one in self.options.tools if getattr(one, "__name__", None) != name]
            self._change_tools(tools=[*kept, function])
            return function

        return add if function is None else add(function)

    def disable_tools(self, *names: str) -> None:
        """Switch tools off, for an ablation. User-defined tools can still call them.

        Raises:
            UsageError: If there is no such tool.
        """
        added = Options.build(disabled_tools=names).disabled_tools
        self._change_tools(disabled_tools=sorted({*self.options.disabled_tools, *added}))

    def enable_tools(self, *names: str) -> None:
        """Switch the named tools on again or, with no names, all of them.

        Raises:
            UsageError: If there is no such tool.
        """
        disabled = self.options.disabled_tools
        wanted = Options.build(disabled_tools=names).disabled_tools
        known = [*disabled, *self.tools]
        if unknown := [name for name in wanted if name not in known]:
            raise UsageError(unknown_name_message("tool", unknown[0], known))
        still_disabled = [name for name in disabled if name not in wanted] if wanted else []
        self._change_tools(disabled_tools=still_disabled)

    # Runs

    @property
    def latest_run(self) -> Run | None:
        """The episode's run that is in progress, or else its last one."""
        supervisor = self._controller.run
        return Run(self, self._controller, supervisor) if supervisor else None

    @property
    def exploration(self) -> Exploration | None:
        """The session's exploration that is in progress, or else its last one."""
        return self._exploration

    @property
    def given_options(self) -> RunKeywords:
        """The options that the session was opened or reset with. `start` builds on these."""
        return self._given

    @property
    def last_run_options(self) -> RunKeywords:
        """The options that the session's latest run was given. `fork` builds on these."""
        return self._given.after_run(self._controller.last_keywords or self._given)

    def prompts(self, **options: Any) -> PromptBundle:
        """Return the prompts that a run with these options would get now. `print` shows them."""
        self._note_verdict_read()
        dispatcher = self._dispatcher(**with_memory(self._given.with_overrides(options)))
        state = dispatcher.observe()
        robot, spec = self._sim_thread.robot, self._sim_thread.spec
        return render_prompts(robot, self._episode.task, dispatcher.options, state, spec)

    def start(
        self,
        base: RunKeywords | None = None,
        /,
        *,
        paused: bool = False,
        break_on: Breakpoints = None,
        say: str | None = None,
        resume: bool | None = None,
        **options: Any,
    ) -> Run:
        """Set a planner to work from the present state, and return at once.

        Args:
            base: Options to build on in place of the session's, such as `last_run_options`.
            paused: Hold its first call, and each one after, until `Run.resume`.
            break_on: Breakpoints, as for `Run.break_on`.
            say: A message for the planner, before its first turn.
            resume: Go on with the conversation that led here. By default, only the first run of a
                reopened session does.
            **options: Flags of `rpent run`, for this run only. `planner` may also be a `Planner`.

        Returns:
            The run, to step, steer or wait for. With `explore`, it is the first attempt. The others
            follow by themselves as `latest_run`, and `exploration` lists them.

        Raises:
            UsageError: If an option is wrong, or a run is in progress.
        """
        keywords = self._run_keywords(base, options)
        steering: dict[str, Any] = {"paused": paused, "break_on": break_on, "say": say}
        if explores(keywords) and not resume:
            return self._new_explorer(keywords, **steering).start()
        return self._start(keywords, resume=resume, **steering)

    def run(self, **options: Any) -> Result:
        """Run a planner to its end. An interrupt stops the run, and is raised again.

        Args:
            **options: As for `start`, apart from `paused` and `break_on`.

        Returns:
            The result. A planner's or a provider's failure is reported there, and not raised.
            With `explore`, it is the last attempt's.

        Raises:
            UsageError: If an option is wrong, or a run is in progress.
            SystemExit: Once the run has stopped, on a SIGTERM or SIGHUP that the program does not
                handle or ignore.
        """
        if options.pop("paused", None) or options.pop("break_on", None):
            raise UsageError("run() blocks, so nobody could let a held call go. Use start().")
        with stop_on_signals():
            return self._run_with(wait_for_run, **options)

    def explore(self, **options: Any) -> Exploration:
        """Let a planner try until it has solved the episode, each time from a reset, and learn.

        Each attempt is an ordinary run, in `attempt-1`, `attempt-2` and so on of one folder. What
        it writes to the memory is a draft, which later attempts read. At the end the drafts are
        merged into the memory, each with its run and the simulator's verdict. The session stays in
        the last attempt.

        Args:
            **options: As for `run`, such as `memory_dir`, `explore_sessions`,
                `explore_attempts_per_session` and `auto_merge_memory`.

        Returns:
            The attempts, and what was merged. One that ends in an error or a stop is the last.

        Raises:
            UsageError: If an option is wrong, a run is in progress, or the memory is damaged.
        """
        self.run(**options | {"explore": True})
        assert self.exploration
        return self.exploration

    def fork(
        self,
        at: int = -1,
        *,
        branch: str | None = None,
        say: str | None = None,
        paused: bool = False,
        break_on: Breakpoints = None,
        **options: Any,
    ) -> Run:
        """Stop any run, and start another on a new branch, from a call's world and conversation.

        Args:
            at: Go on after this many calls. -1 is the branch's end.
            branch: The branch to count them on. By default, the current one.
            say: A hint, which the planner hears before its first turn.
            paused: Hold its first call, and each one after, until `Run.resume`.
            break_on: Breakpoints, as for `Run.break_on`.
            **options: Changes to `last_run_options`, such as another `model` or `planner`. No key
                or address goes to another provider.

        Returns:
            The new run.

        Raises:
            UsageError: If an argument is wrong, or the robot can't go back. Nothing changes then.
        """
        controller = self._controller
        stays = at == -1 and branch is None
        destination = None if stays else Destination.find(self._episode.tree, at, branch)
        keywords = self.last_run_options.with_changes(options).resolve()
        run = controller.create_run(self.options, keywords, paused, break_on, say)
        controller.fork(self, controller.run, run, destination)
        return Run(self, controller, run)

    # Branches

    def rewind(self, n: int, branch: str | None = None) -> None:
        """Return, exactly, to the state after the first `n` calls, on a new branch.

        The calls that are undone stay on the old branch. A run in progress must be paused, and its
        model is told with its next result.

        Args:
            n: How many calls to keep.
            branch: The branch to count them on. By default, the current one.

        Raises:
            UsageError: If there is no such place, the robot is moving, or it can't restore a past
                state. Nothing changes then.
        """
        self._controller.checkout("rewind", lambda tree: Destination.find(tree, n, branch))

    def checkout(self, branch: str) -> None:
        """Go, exactly, to the end of a branch. Later calls extend that branch.

        Raises:
            UsageError: In the same cases as `rewind`.
        """
        self._controller.checkout("check out", lambda tree: Destination(tree.find(branch), branch))

    def name_branch(self, name: str, branch: str | None = None) -> None:
        """Rename a branch.

        Args:
            name: The new name.
            branch: The branch's present name. By default, the current branch.

        Raises:
            UsageError: If there is no such branch, or the name is taken or not one short line.
        """
        self._sim_thread.executor.call(lambda: self._episode.rename(branch, name))
        self._controller.require_saved()

    def diagnose(self, branch: str | None = None) -> Diagnosis:
        """Work out from the recorded states why a branch failed, and at which call.

        A diagnosis is ground truth. If you ask for one before the run has ended, or go on from the
        end of the branch, the next call makes the episode `privileged`.

        Args:
            branch: By default, the current one.

        Returns:
            The cause, the call and a sentence, with the goal's clauses and the physical events.

        Raises:
            UsageError: If there is no such branch.
        """
        ground_truth.note_read("asked for a diagnosis")
        if self._calling_tool:
            self._episode.mark_privileged()
        branches = self.branches
        result = (branches.current if branch is None else branches[branch]).result
        episode, run = self._episode, self._controller.run
        head = episode.tree.head if branch is None else episode.tree.find(branch)
        has_ended = bool(result and result.termination_reason)
        is_running = run is not None and not run.done
        episode.note_diagnosis(head, after_run=has_ended and not is_running)
        return diagnose_episode(episode, head, episode.states.scene)

    def export(
        self, path: PathName, branch: str | None = None, **settings: Any
    ) -> Path | TrainingSet:
        """Write a branch as a script, a notebook or a training set. See `SavedRun.export`."""
        return self._saved_run().export(path, branch, **settings)

    def record_plan(
        self, memory_dir: PathName | None = None, *, author: str | None = None, force: bool = False
    ) -> Path:
        """Make a plan for `flash` from this solved branch. See `SavedRun.record_plan`."""
        return self._saved_run().record_plan(memory_dir, author=author, force=force)

    # Internals

    @classmethod
    def _reopen(
        cls, saved: SavedRun, step: int, branch: str | None, options: Mapping[str, Any]
    ) -> Self:
        session, resume = cls.__new__(cls), ResumePoint.find(saved, step, branch)
        setup = option_inheritance.saved_setup(saved, branch)
        session._open(option_inheritance.for_session(setup, options), resume, setup)
        return session

    def _open(
        self,
        options: Mapping[str, Any],
        resume: ResumePoint | None = None,
        setup: Result | None = None,
    ) -> None:
        given = RunKeywords(attachment.with_served_episode(with_replayed_episode(options)), setup)
        self.options = Options()
        self.options = self._build_options(given)
        # Paths are kept absolute, since the working directory may change. From now on, only
        # `self.options` has the tools, which `tool` and `disable_tools` change.
        paths = {name: getattr(self.options, name) for name in ("output_dir", "bddl", "replay")}
        self._given = given.with_overrides(paths).without("tools", "disabled_tools")
        if self.options.replay:
            ReplaySource.read(self.options.replay)  # A bad one is refused before the scene loads.
        self._events = EventBus()
        robot, task = find_task(self.options)
        writer = self._own_writer(task, self.options)
        lend = functools.partial(self._lent_for_setup, self.options)
        with loading.shown():
            episode = open_episode(
                robot, task, self.options, self._events, lend, resume=resume, writer=writer
            )
        self._controller = EpisodeController(episode, resumes_conversation=resume is not None)
        self._close = weakref.finalize(self, self._controller.close)
        # Registered after loading, so that it runs before the GL driver's own exit hook.
        atexit.register(self._close)
        try:
            self._controller.require_saved()
            self._serve_dashboard(self.options)
        except (UsageError, StorageError):
            episode.writer.release()  # First, so that closing adds nothing to the directory.
            self.close()
            raise
        self._warn_if_solved_at_start(stacklevel=4)

    @classmethod
    def _without_episode(cls, keywords: Mapping[str, Any], options: Options) -> Self:
        """Return a session for a sweep's worker, which gives it a controller and owns the scene."""
        session = cls.__new__(cls)
        session._given = RunKeywords(keywords).without("tools", "disabled_tools")
        session.options, session._events = options, EventBus()
        return session

    @contextlib.contextmanager
    def _lent_for_setup(
        self, options: Options, episode: Episode, writer: RunWriter
    ) -> Iterator[Self]:
        """Work on a set-up function's temporary episode. Tools that it adds or disables stay so."""
        controller, before = vars(self).get("_controller"), self.options
        self._controller, self.options = EpisodeController(episode, setting_up=writer), options
        try:
            yield self
        finally:
            tools = {name: getattr(self.options, name) for name in ("tools", "disabled_tools")}
            self.options = before.model_copy(update=tools)
            self._controller = controller or self._controller

    def _run_keywords(self, base: RunKeywords | None, options: Mapping[str, Any]) -> dict[str, Any]:
        """Return the keywords of a run that may start now."""
        given = (self._given if base is None else base).with_overrides(options)
        self._require_idle("start another")
        return given.resolve()

    def _require_idle(self, action: str) -> None:
        """Refuse during a run. Between attempts, wait to see whether the exploration goes on."""
        self._controller.require_idle(action)
        while self._exploration and not self._exploration._has_ended_soon(action):
            self._controller.require_idle(action)

    def _run_with(
        self, follow: Follow, /, say: str | None = None, resume: bool | None = None, **options: Any
    ) -> Result:
        """Have `follow` see a run, or each attempt, to its end. Return the last result."""
        keywords = self._run_keywords(None, options)
        if explores(keywords) and not resume:
            return self._new_explorer(keywords, say=say).run(follow).attempts[-1]
        return follow(lambda: self.start(say=say, resume=resume, **options))

    def _start(
        self, keywords: Mapping[str, Any], resume: bool | None = None, **arguments: Any
    ) -> Run:
        """Start one run. `arguments` are those of `EpisodeController.create_run`."""
        controller = self._controller
        run = controller.create_run(self.options, keywords, **arguments)
        apply_process_options(self._sim_thread.robot, run.options)
        self._serve_dashboard(run.options)
        resumes = controller.resumes_conversation if resume is None else resume
        controller.begin(self, run, lambda: run.episode.branch if resumes else [])
        return Run(self, controller, run)

    def _new_explorer(self, keywords: dict[str, Any], **steering: Any) -> Explorer:
        explorer = Explorer(self, keywords, **steering)
        self._exploration = explorer.exploration
        return explorer

    def _restart(self, directory: Path) -> None:
        """Begin the same episode again, in this run directory."""
        thread = self._sim_thread
        thread.executor.call(lambda: self._replace_episode(self._given, thread, thread, directory))
        self._controller.resumes_conversation = False
        self._controller.require_saved()

    def _own_writer(self, task: Task, options: Options) -> RunWriter | None:
        """Return a new episode's writer, in a subclass that chooses where episodes are recorded."""
        return None

    def _warn_if_solved_at_start(self, stacklevel: int) -> None:
        if self._episode.result.solved_at_start:
            warnings.warn(SOLVED_AT_START, stacklevel=stacklevel)

    def _note_verdict_read(self) -> None:
        """Mark the episode if the caller is a planner or a tool from which success is hidden."""
        if tool := self._calling_tool:
            if tool.options.hide_success:
                self._episode.mark_privileged()
        elif self._episode.result.options.get("hide_success"):
            ground_truth.note_read("could read the hidden verdict")

    def _saved_run(self) -> SavedRun:
        """Return the run directory, once it holds all of the episode."""
        self._controller.sync()
        self._controller.require_saved()
        return SavedRun(self.output_dir)

    @property
    def _episode(self) -> Episode:
        return self._controller.episode

    @property
    def _sim_thread(self) -> SimThread:
        return self._episode.sim_thread

    @property
    def _runs_folder(self) -> Path:
        """The folder for an episode that the user has not named. It is never an exploration's."""
        folder, exploration = self._episode.writer.parent, self._exploration
        return folder.parent if exploration and folder == exploration.output_dir else folder

    @property
    def _calling_tool(self) -> ToolRunner | None:
        """The call in progress, if the caller is that call's user-defined function."""
        return active_user_tool(self._sim_thread)

    def _dispatcher(self, **options: Any) -> ToolDispatcher:
        """Return a person's dispatcher, under the session's options with any overrides."""
        if not options:
            return ToolDispatcher(self._episode, self.options)
        return ToolDispatcher(
            self._episode, self._build_options(self._given.with_overrides(options))
        )

    def _build_options(self, given: RunKeywords) -> Options:
        if not isinstance(given.get("planner", ""), str):
            given = given.without("planner")  # An object has no place in `Options` until it runs.
        return Options.build(**self.options.with_session_tools(given))

    def _change_tools(self, **changes: Any) -> None:
        options = self.options.model_copy(update=changes)
        tool_table(self._sim_thread.robot, options)  # Raises if a name is wrong.
        self.options = options
        self._events.notify_changed()

    def _read(self, query: dict[str, Any]) -> Any:
        if self._calling_tool:
            return self._calling_tool.read(query)
        self._note_verdict_read()
        return self._dispatcher().read(query)

    def _raw_step(self, action: Floats) -> bool:
        def job() -> bool:
            self._episode.raw_step(action, self.options)
            return self._episode.states.success

        if self._calling_tool:
            return self._calling_tool.step(action)
        return self._sim_thread.executor.call(job)

    def _serve_dashboard(self, options: Options) -> None:
        if options.dashboard:
            front_end().serve_dashboard(self, options.dashboard_port, options.dashboard_host)

    def _replace_episode(
        self, given: RunKeywords, old: SimThread, new: SimThread, directory: Path | None = None
    ) -> None:
        """Close the current episode, and open another on `new`. It runs on the thread `old`."""
        controller = self._controller
        controller.require_idle("reset")
        if self._sim_thread is not old:
            raise UsageError("Another reset has loaded another task meanwhile. Try again.")
        options = self._build_options(given)
        attachment.check_episode(new, options.seed)  # While the old episode can still go on.
        if not self._episode.is_closed:  # It is, if the robot failed in the last reset.
            with contextlib.suppress(DirectoryLostError):  # A reset is the way out of that.
                self._episode.record_external_writes()
        unnamed = self._runs_folder / default_name(new.task, options.seed)

        def hand_over_scene() -> SimThread:
            self._episode.end()
            self._episode.close()
            return new

        episode = open_episode(
            new.robot,
            new.task,
            options,
            self._events,
            functools.partial(self._lent_for_setup, options),
            beside=directory or options.output_dir or unnamed,
            borrow_scene=hand_over_scene,
            writer=self._own_writer(new.task, options),
        )
        if options.setup is not None:  # It may have changed the tools.
            options = self._build_options(given)
        self._given, self.options = given, options
        controller.run, controller.episode = None, episode
        self._events.notify_changed()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __repr__(self) -> str:
        result = self._episode.result
        state = ", ".join([format_success(self.success), *result.marks, *result.conditions])
        closed = ", closed" if "_close" in vars(self) and not self._close.alive else ""
        calls = pluralize(len(self._episode.branch), "call")
        writer = self._episode.writer
        folder = format_folder(writer.folder)
        if writer.original and not writer.folder:
            folder = f"an unsaved copy of {relative_to_cwd(writer.original)}"
        return f"<Session {result.episode}: {calls}, {state}{closed}, {folder}>"
