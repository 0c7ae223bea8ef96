"""Run one attempt inside a worker, as a session would, and keep the driver informed of it."""

import contextlib
import functools
import tempfile
import threading
import time
import traceback
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from rpent_nb._util.plugins import is_built_in
from rpent_nb.config.options import Options
from rpent_nb.env.robot import Robot, Task
from rpent_nb.env.sharing import SceneShare
from rpent_nb.env.sim_thread import SimThread
from rpent_nb.env.task_lookup import find_task
from rpent_nb.errors import SetupError, format_error
from rpent_nb.record.result import Result
from rpent_nb.record.spans.writers import ListWriter
from rpent_nb.runner.journal import JournalEntry, RunJournal
from rpent_nb.runner.supervisor import RunSupervisor
from rpent_nb.session.controller import EpisodeController
from rpent_nb.session.diagnosing import store_diagnosis
from rpent_nb.session.exploring.explorer import record_learned_plan
from rpent_nb.session.open_episode import ResumePoint, open_episode
from rpent_nb.session.session import Session
from rpent_nb.sweeps.concurrency.busy_file import BusyFile
from rpent_nb.sweeps.concurrency.loaded_scenes import LoadedScenes
from rpent_nb.sweeps.manifest import RolloutEntry
from rpent_nb.sweeps.protocol import Assignment, MessageKind, WorkerConfigs, WorkerMessage

_LOAD_TIMEOUT_S = 600  # Heartbeats stop if an episode takes longer than this to open.
_VIDEO_S_PER_STEP = 2  # The time allowed for writing the video, for each simulator step.
_PERMIT_POLL_S = 0.1  # How often a run that waits for a permit checks that it has not ended.


@dataclass
class WorkerResources:
    """What the episodes of one worker share.

    Attributes:
        configs: What they need for each configuration.
        hang_timeout_s: How long a run may take to close, beyond its planner's wind-down and video.
        traced: Whether to send each run's spans.
        send: Sends a message to the driver. Any thread may call it.
        busy: Lists the episodes that are using a scene.
        scenes: The loaded scenes.
        registering: Held from registering a configuration's robot and planner until they are made.
        held: The providers whose requests need a permit.
    """

    configs: WorkerConfigs
    hang_timeout_s: float
    traced: bool
    send: Callable[[WorkerMessage], None]
    busy: BusyFile
    scenes: LoadedScenes = field(default_factory=LoadedScenes)
    registering: threading.Lock = field(default_factory=threading.Lock)
    held: frozenset[str] = frozenset()


class WorkerEpisode:
    """One attempt in a worker. It is its run's `RequestGate` too.

    Args:
        assignment: What to run.
        resources: The worker's.

    Attributes:
        permit: Set this when the driver permits the next request.
    """

    def __init__(self, assignment: Assignment, resources: WorkerResources) -> None:
        self.assignment, self._resources = assignment, resources
        self.permit = threading.Event()
        self._config = resources.configs[assignment.entry.config]
        self._spans = ListWriter()
        self._run: RunSupervisor | None = None
        self._reported: Result | None = None
        self._measure_s: Callable[[], float] = _stopwatch()  # Of the present stage, if not a run.
        self._is_at_gate = False

    def run(self) -> WorkerMessage:
        """Run the episode to its end, close its directory, and return its `done` message."""
        try:
            result = self._run_and_learn()
        except (Exception, SystemExit) as error:  # A scene that does not load, or a full disk.
            with contextlib.suppress(OSError):  # The output's disk may be full too.
                traceback.print_exc()
            fault = format_error(error)
        else:
            # After a failed write, the saved result may not say what went wrong.
            fault = (result.planner_error or "") if result.error_kind == "machine" else ""
        return self._message("done", text=fault, spans=self._spans.spans)

    def beat(self) -> WorkerMessage | None:
        """Return a heartbeat, or None if the episode is stuck.

        It is stuck if opening or closing it takes too long, which the run's own limits can't end.
        Waiting for other episodes does not count. The silence makes the driver replace the worker.
        """
        if (run := self._run) is None:
            return self._message("beat") if self._measure_s() < _LOAD_TIMEOUT_S else None
        result, run_state = run.episode.result, run.run_state
        if run_state.ending:
            video_s = _VIDEO_S_PER_STEP * result.steps if run.options.video else 0
            allowed_s = self._resources.hang_timeout_s + run.planner.wind_down_s + video_s
            if run_state.clock.elapsed_s - run_state.ending.elapsed_s > allowed_s:
                return None
        is_new, self._reported = result is not self._reported, result
        return self._message(
            "beat",
            result=result.model_dump() if is_new else None,
            waiting=run_state.clock.is_stopped and not self._is_at_gate,
        )

    def stop(self) -> None:
        """End the run as `stopped`."""
        if run := self._run:
            run.run_state.end("stopped")

    def wait(self) -> None:
        """Ask the driver for a permit if one is needed, and wait for it off the clock."""
        if (run := self._run) is None:
            return
        resources, run_state = self._resources, run.run_state
        may_be_paused = self.assignment.always_asks and run.toolkit.journal is not None
        if not (may_be_paused or self._config.needs.provider in resources.held):
            resources.send(self._message("request"))
            return
        self.permit.clear()
        self._is_at_gate = True
        with run_state.clock.stopped():
            resources.send(self._message("ask", result=run.episode.result.model_dump()))
            while not (self.permit.wait(_PERMIT_POLL_S) or run_state.ending):
                pass
        self._is_at_gate = False

    def report_rate_limit(self, wait_s: float) -> None:
        """Hold this worker's requests to the provider at once, and tell the driver."""
        self._resources.held |= {self._config.needs.provider}
        self._resources.send(self._message("rate_limit", wait_s=wait_s))

    def _run_and_learn(self) -> Result:
        with contextlib.ExitStack() as stack:
            result = self._run_to_end(stack)
        is_solved = result.environment_success and result.is_finished
        if self.assignment.memory is not None and is_solved:
            self._measure_s, self._run = _no_time, None
            with self._resources.scenes.loading, self._while_busy():  # It loads a scene.
                self._measure_s = _stopwatch()
                record_learned_plan(self.assignment.directory)
        return result

    def _run_to_end(self, stack: contextlib.ExitStack) -> Result:
        """Open the episode, on a scene that `stack` gives back, and run it."""
        entry, config = self.assignment.entry, self._config
        session, keywords = self._open(stack)
        controller, episode = session._controller, session._controller.episode
        with self._resources.registering:
            config.register()  # Again, since an episode that opened meanwhile has its own planner.
            run = controller.create_run(session.options, keywords, attempt=self.assignment.memory)
            if is_built_in(run.planner):
                # Threads that import two SDKs at once may find a shared module half made.
                with contextlib.suppress(SetupError):  # The run meets it again, and records it.
                    run.planner.warm_up()
        run.toolkit.gate = self
        # Only in a simulator does an equal state mean that the model would have seen the same.
        if config.needs.resumes and "restorable" in episode.sim_thread.capabilities:
            earlier = self.assignment.journal
            run.toolkit.journal = RunJournal(episode, run.run_state, earlier, self._send_entry)
        if self._resources.traced:
            run.run_state.spans.writer = self._spans
        self._run = run
        if isinstance(entry, RolloutEntry):
            # A person chose the call, even if it is the last and so nothing is rewound.
            note = f"forked after call {entry.at}, for repeat {entry.repeat}"
            episode.sim_thread.executor.call(lambda: episode.note_intervention(note))
            controller.fork(self, None, run, None)
        else:
            controller.begin(self, run, list)
        result = run.wait()
        store_diagnosis(episode)
        episode.sim_thread.executor.call(episode.close)
        return result

    def _open(self, stack: contextlib.ExitStack) -> tuple[Session, dict[str, Any]]:
        """Return a session on the new episode, and the keywords of its run."""
        entry, config = self.assignment.entry, self._config
        with self._resources.registering:
            keywords = config.unpack(Path(tempfile.gettempdir(), "inputs", entry.config))
            keywords |= {"suite": entry.suite, "task": entry.task, "seed": entry.seed}
            options = Options.build(**keywords)
            robot, task = find_task(options)
            resume = None
            if isinstance(entry, RolloutEntry) and config.source:
                saved = config.source.unpack(Path(tempfile.gettempdir(), "source"))
                resume = ResumePoint.find(saved, entry.at, config.source.branch)
        session = Session._without_episode(keywords, options)
        with contextlib.ExitStack() as opening:

            def borrow_scene() -> SimThread:
                sim_thread = self._borrow(robot, task, stack)
                if isinstance(sim_thread, SceneShare) and options.setup is not None:
                    # A set-up function writes to the simulator from this thread.
                    opening.enter_context(sim_thread.exclusively())
                return sim_thread

            episode = open_episode(
                robot,
                task,
                options.model_copy(update={"output_dir": self.assignment.directory}),
                session._events,
                functools.partial(session._lent_for_setup, session.options),
                resume=resume,
                borrow_scene=borrow_scene,
            )
        keeps_memory = "memory_dir" not in config.inputs  # The sweep has a copy of that.
        session._controller = EpisodeController(episode, keeps_memory=keeps_memory)
        return session, keywords | {"disabled_tools": session.options.disabled_tools}

    def _borrow(self, robot: Robot, task: Task, stack: contextlib.ExitStack) -> SimThread:
        def start_timing() -> None:
            self._measure_s = _stopwatch()

        self._measure_s = _no_time
        borrowed = self._resources.scenes.borrow(
            self.assignment.entry.scene, robot, task, self._while_busy, start_timing
        )
        sim_thread = stack.enter_context(borrowed)
        clock = sim_thread.new_clock()
        self._measure_s = lambda: clock.elapsed_s
        self._resources.send(self._message("loaded", can_share=isinstance(sim_thread, SceneShare)))
        return sim_thread

    def _while_busy(self) -> contextlib.AbstractContextManager[None]:
        if self.assignment.is_alone:
            return contextlib.nullcontext()
        return self._resources.busy.listing(self.assignment.id)

    def _send_entry(self, entry: JournalEntry) -> None:
        self._resources.send(self._message("journal", entry=entry))

    def _message(self, kind: MessageKind, **fields: Any) -> WorkerMessage:
        return WorkerMessage(kind=kind, attempt=self.assignment.id, **fields)


def _stopwatch() -> Callable[[], float]:
    began = time.monotonic()
    return lambda: time.monotonic() - began


def _no_time() -> float:
    return 0.0
