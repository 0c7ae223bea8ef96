"""The worker process of a sweep, which runs episodes one after another."""

import contextlib
import functools
import json
import os
import pickle
import queue
import shutil
import signal
import sys
import tempfile
import threading
import time
import traceback
import warnings
from multiprocessing.connection import Connection
from pathlib import Path
from typing import NoReturn

from rpent_nb._util.versions import version
from rpent_nb.config.options import Options
from rpent_nb.env.robot import Robot, Task
from rpent_nb.env.sim_thread import SimThread
from rpent_nb.env.task_lookup import find_task
from rpent_nb.episode.episode import Episode
from rpent_nb.errors import format_error
from rpent_nb.memory.snapshot import Snapshot
from rpent_nb.record.result import Result
from rpent_nb.record.spans.writers import ListWriter, SpanData
from rpent_nb.session.controller import EpisodeController
from rpent_nb.session.diagnosing import store_diagnosis
from rpent_nb.session.exploring.explorer import record_learned_plan
from rpent_nb.session.open_episode import ResumePoint, open_episode
from rpent_nb.session.session import Session
from rpent_nb.sweeps.manifest import Entry, RolloutEntry
from rpent_nb.sweeps.protocol import HEARTBEAT_S, WorkerConfigs, WorkerMessage

_LOAD_TIMEOUT_S = 600  # Heartbeats stop if an episode takes longer than this to open.
_VIDEO_S_PER_STEP = 2  # The time allowed for writing the video, for each simulator step.
_SIGNAL_DELAY_S = 2  # How long a worker waits before it obeys SIGTERM or SIGHUP.


class SweepWorker:
    """Runs episodes as a session does, and keeps the scene loaded while the task stays the same.

    Args:
        configs: What it needs for each configuration.
        hang_timeout_s: How long a run may take to close, beyond its planner's wind-down and video.
        traced: Whether to keep each run's spans.

    Attributes:
        spans: Those of the latest episode.
    """

    def __init__(self, configs: WorkerConfigs, hang_timeout_s: float, traced: bool = False) -> None:
        self.spans: list[SpanData] = []
        self._traced = traced
        self._configs = configs
        self._hang_timeout_s = hang_timeout_s
        self._sim_thread: SimThread | None = None
        self._controller: EpisodeController | None = None
        self._began: float | None = None

    def run(self, entry: Entry, directory: Path, memory: Snapshot | None = None) -> Result:
        """Run an episode to its end, close its directory, and return its result.

        With its copy of the `memory`, it is an attempt of an exploration.
        """
        self._controller, self.spans = None, []
        self._began = time.monotonic()
        try:
            config = self._configs[entry.config]
            keywords = config.unpack(Path(tempfile.gettempdir(), "inputs", entry.config))
            keywords |= {"suite": entry.suite, "task": entry.task, "seed": entry.seed}
            options = Options.build(**keywords)
            with_directory = options.model_copy(update={"output_dir": directory})
            resume = None
            if isinstance(entry, RolloutEntry) and config.source:
                saved = config.source.unpack(Path(tempfile.gettempdir(), "source"))
                resume = ResumePoint.find(saved, entry.at, config.source.branch)
            session = Session._without_episode(keywords, options)
            session._controller = EpisodeController(
                self._open(session, with_directory, resume),
                keeps_memory="memory_dir" not in config.inputs,  # The sweep has a copy of that.
            )
            keywords["disabled_tools"] = session.options.disabled_tools
            result = self._run_to_end(session._controller, session.options, keywords, entry, memory)
            if memory is not None and result.environment_success and result.is_finished:
                self._controller, self._began = None, time.monotonic()  # It loads a scene.
                record_learned_plan(directory)
            return result
        finally:
            self._began = None

    def beat(self) -> WorkerMessage | None:
        """Return a heartbeat, or None if the worker is idle or stuck.

        It is stuck if opening or closing an episode takes too long, which the run's own limits
        can't end. The silence makes the driver replace it.
        """
        began, controller = self._began, self._controller  # Read once: another thread changes them.
        now = time.monotonic()
        if began is None:
            return None
        if controller is None or controller.run is None:
            return WorkerMessage(kind="beat") if now - began < _LOAD_TIMEOUT_S else None
        result = controller.episode.result
        run_state = controller.run.run_state
        if run_state.ending:
            video_s = _VIDEO_S_PER_STEP * result.steps if controller.run.options.video else 0
            allowed_s = self._hang_timeout_s + controller.run.planner.wind_down_s + video_s
            if run_state.clock.elapsed_s - run_state.ending.elapsed_s > allowed_s:
                return None
        return WorkerMessage(
            kind="beat", result=result.model_dump(), waiting=run_state.clock.is_stopped
        )

    def _run_to_end(
        self,
        controller: EpisodeController,
        options: Options,
        keywords: dict[str, object],
        entry: Entry,
        memory: Snapshot | None,
    ) -> Result:
        self._controller, episode = controller, controller.episode
        run = controller.create_run(options, keywords, attempt=memory)
        if self._traced:
            run.run_state.spans.writer = writer = ListWriter()
            self.spans = writer.spans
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

    def _open(self, session: Session, options: Options, resume: ResumePoint | None) -> Episode:
        robot, task = find_task(options)
        try:
            return open_episode(
                robot,
                task,
                options,
                session._events,
                functools.partial(session._lent_for_setup, session.options),
                resume=resume,
                borrow_scene=lambda: self._load(robot, task),
            )
        except BaseException:
            if self._sim_thread:  # It may be what failed, so the next episode loads it again.
                self._sim_thread.close()
            raise

    def _load(self, robot: Robot, task: Task) -> SimThread:
        if self._sim_thread and self._sim_thread.task != task:
            self._sim_thread.close()
        if self._sim_thread is None or self._sim_thread.closed:
            self._sim_thread = SimThread(robot, task)
        return self._sim_thread


def _serve(connection: Connection, folder: str) -> NoReturn:
    """Run the episodes that the driver sends, until its connection closes."""
    requests = queue.SimpleQueue[bytes]()
    send_lock = threading.RLock()

    def send(message: WorkerMessage) -> None:
        with send_lock:
            connection.send_bytes(json.dumps(message.model_dump()).encode())

    def listen() -> None:
        try:
            while True:
                requests.put(connection.recv_bytes())
        finally:  # The driver has gone. Die now, so that no model is paid for a lost episode.
            shutil.rmtree(folder, ignore_errors=True)
            os.killpg(0, signal.SIGKILL)

    def beat() -> None:
        while True:
            time.sleep(HEARTBEAT_S)
            with send_lock:  # So that no heartbeat follows its episode's `done`.
                if message := worker.beat():
                    send(message)

    threading.Thread(target=listen, daemon=True).start()
    paths, configs, hang_timeout_s, traced = pickle.loads(requests.get())
    sys.path += [path for path in paths if path not in sys.path]
    worker = SweepWorker(configs, hang_timeout_s, traced)
    threading.Thread(target=beat, daemon=True).start()
    send(WorkerMessage(kind="ready", text=version("rpent-nb")))
    while True:
        try:
            result = worker.run(*pickle.loads(requests.get()))
        except Exception as error:  # A scene that does not load, or a full disk.
            with contextlib.suppress(OSError):  # The output's disk may be full too.
                traceback.print_exc()
            send(WorkerMessage(kind="done", text=format_error(error), spans=worker.spans))
        else:
            # After a failed write, the saved result may not say what went wrong.
            fault = result.planner_error if result.error_kind == "machine" else None
            send(WorkerMessage(kind="done", text=fault or "", spans=worker.spans))


def _end_after_the_driver(number: int, _frame: object) -> None:
    """Obey a signal late, so that the driver records a stop, and not a crash, if it got one too.

    A scheduler such as SLURM signals every process of a job at once.
    """
    time.sleep(_SIGNAL_DELAY_S)
    signal.signal(number, signal.SIG_DFL)
    signal.raise_signal(number)


if __name__ == "__main__":
    for stop_signal in (signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(stop_signal) is signal.SIG_DFL:
            signal.signal(stop_signal, _end_after_the_driver)
    warnings.simplefilter("ignore")  # The driver reports each warning once.
    os.set_inheritable(int(sys.argv[1]), False)
    _serve(Connection(int(sys.argv[1])), sys.argv[2])
