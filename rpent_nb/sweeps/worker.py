"""A process that runs episodes one after another, and keeps the scene of the last."""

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
from rpent_nb.record.events import EventBus
from rpent_nb.session.controller import EpisodeController
from rpent_nb.session.open_episode import open_episode
from rpent_nb.sweeps.manifest import Entry
from rpent_nb.sweeps.protocol import BEAT_S, Recipes, WorkerMessage

_LOADING_S = 600
_VIDEO_S_A_STEP = 2


class SweepWorker:
    """Runs episodes as a session does, on the same stage for as long as the task stays the same."""

    def __init__(self, recipes: Recipes, hang_timeout_s: float) -> None:
        self._recipes, self._patience_s = recipes, hang_timeout_s
        self._sim_thread: SimThread | None = None
        self._controller: EpisodeController | None = None
        self._began: float | None = None

    def run(self, entry: Entry, directory: Path) -> None:
        """Run an episode to its end, and close its directory."""
        self._controller, self._began = None, time.monotonic()
        try:
            recipe = self._recipes[entry.config]
            keywords = recipe.unpack(Path(tempfile.gettempdir(), "inputs", entry.config))
            keywords |= {"suite": entry.suite, "task": entry.task, "seed": entry.seed}
            options = Options.build(**keywords)
            placed = options.model_copy(update={"output_dir": directory})
            episode = self._open(placed)
            self._see_through(episode, options, keywords)
        finally:
            self._began = None

    def beat(self) -> WorkerMessage | None:
        """A sign of life, unless the episode is overdue in a way that its own limits can't end."""
        began, live, now = self._began, self._controller, time.monotonic()
        if began is None:
            return None
        if live is None or live.run is None:
            return WorkerMessage(kind="beat") if now - began < _LOADING_S else None
        result, run_state = live.episode.result, live.run.run_state
        if run_state.ending:
            video_s = _VIDEO_S_A_STEP * result.steps * live.run.options.video
            allowed_s = self._patience_s + live.run.planner.wind_down_s + video_s
            if run_state.clock.elapsed_s - run_state.ending.elapsed_s > allowed_s:
                return None
        return WorkerMessage(
            kind="beat", result=result.model_dump(), waiting=run_state.clock.is_stopped
        )

    def _see_through(self, episode: Episode, options: Options, keywords: dict[str, object]) -> None:
        self._controller = live = EpisodeController(episode)
        run = live.create_run(options, keywords)
        live.begin(self, run, list)
        run.wait()
        episode.sim_thread.executor.call(episode.close)

    def _open(self, options: Options) -> Episode:
        robot, task = find_task(options)
        try:
            return open_episode(
                robot, task, options, EventBus(), borrow_scene=lambda: self._load(robot, task)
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
    orders, sending = queue.SimpleQueue[bytes](), threading.RLock()

    def send(message: WorkerMessage) -> None:
        with sending:
            connection.send_bytes(json.dumps(message.model_dump()).encode())

    def listen() -> None:
        try:
            while True:
                orders.put(connection.recv_bytes())
        finally:  # The driver has gone. No model is to be paid for an episode that nobody takes.
            shutil.rmtree(folder, ignore_errors=True)
            os.killpg(0, signal.SIGKILL)

    def beat() -> None:
        while True:
            time.sleep(BEAT_S)
            with sending:  # So that none comes after its episode's `done`.
                if message := worker.beat():
                    send(message)

    threading.Thread(target=listen, daemon=True).start()
    paths, recipes, hang_timeout_s = pickle.loads(orders.get())
    sys.path += [path for path in paths if path not in sys.path]
    worker = SweepWorker(recipes, hang_timeout_s)
    threading.Thread(target=beat, daemon=True).start()
    send(WorkerMessage(kind="ready", text=version("rpent-nb")))
    while True:
        try:
            worker.run(*pickle.loads(orders.get()))
        except Exception as error:  # A scene that does not load, or a full disk.
            traceback.print_exc()
            send(WorkerMessage(kind="done", text=format_error(error)))
        else:
            send(WorkerMessage(kind="done"))


if __name__ == "__main__":
    warnings.simplefilter("ignore")  # The driver has given them, once.
    os.set_inheritable(int(sys.argv[1]), False)
    _serve(Connection(int(sys.argv[1])), sys.argv[2])
