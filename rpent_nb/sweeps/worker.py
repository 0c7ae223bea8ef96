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

from rpent_nb.episode import Episode
from rpent_nb.errors import describe
from rpent_nb.events import Events
from rpent_nb.live import Live
from rpent_nb.opening import open_episode
from rpent_nb.options import Options
from rpent_nb.robot import Robot, Task
from rpent_nb.stage import Stage
from rpent_nb.sweeps.link import BEAT_S, Message, Recipes
from rpent_nb.sweeps.manifest import Entry
from rpent_nb.versions import version

_LOADING_S = 600
_VIDEO_S_A_STEP = 2


class Worker:
    """Runs episodes as a session does, on the same stage for as long as the task stays the same."""

    def __init__(self, recipes: Recipes, hang_timeout_s: float) -> None:
        self._recipes, self._patience_s = recipes, hang_timeout_s
        self._stage: Stage | None = None
        self._live: Live | None = None
        self._began: float | None = None

    def run(self, entry: Entry, directory: Path) -> None:
        """Run an episode to its end, and close its directory."""
        self._live, self._began = None, time.monotonic()
        try:
            recipe = self._recipes[entry.config]
            keywords = recipe.unpack(Path(tempfile.gettempdir(), "inputs", entry.config))
            keywords |= {"suite": entry.suite, "task": entry.task, "seed": entry.seed}
            options = Options.build(**keywords)
            placed = options.model_copy(update={"output_dir": directory})
            episode = open_episode(placed, None, Events(), self._stage_for)
            self._see_through(episode, options, keywords)
        finally:
            self._began = None

    def beat(self) -> Message | None:
        """A sign of life, unless the episode is overdue in a way that its own limits can't end."""
        began, live, now = self._began, self._live, time.monotonic()
        if began is None:
            return None
        if live is None or live.loop is None:
            return Message(kind="beat") if now - began < _LOADING_S else None
        result, ledger = live.episode.result, live.loop.ledger
        if ledger.ending:
            video_s = _VIDEO_S_A_STEP * result.steps * live.loop.options.video
            allowed_s = self._patience_s + live.loop.planner.wind_down_s + video_s
            if ledger.clock.elapsed_s - ledger.ending.elapsed_s > allowed_s:
                return None
        return Message(kind="beat", result=result.model_dump(), waiting=ledger.clock.is_stopped)

    def _see_through(self, episode: Episode, options: Options, keywords: dict[str, object]) -> None:
        self._live = live = Live(episode)
        loop = live.prepare(options, keywords, False, None, None)
        live.begin(self, loop, list)
        loop.wait()
        episode.stage.owner.call(episode.close)

    def _stage_for(self, robot: Robot, task: Task) -> Stage:
        if self._stage and self._stage.task != task:
            self._stage.close()
        if self._stage is None or self._stage.closed:
            self._stage = Stage(robot, task)
        return self._stage


def _serve(connection: Connection, folder: str) -> NoReturn:
    orders, sending = queue.SimpleQueue[bytes](), threading.RLock()

    def send(message: Message) -> None:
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
    worker = Worker(recipes, hang_timeout_s)
    threading.Thread(target=beat, daemon=True).start()
    send(Message(kind="ready", text=version("rpent-nb")))
    while True:
        try:
            worker.run(*pickle.loads(orders.get()))
        except Exception as error:  # A scene that does not load, or a full disk.
            traceback.print_exc()
            send(Message(kind="done", text=describe(error)))
        else:
            send(Message(kind="done"))


if __name__ == "__main__":
    warnings.simplefilter("ignore")  # The driver has given them, once.
    os.set_inheritable(int(sys.argv[1]), False)
    _serve(Connection(int(sys.argv[1])), sys.argv[2])
