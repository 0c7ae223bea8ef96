"""`KitchenProcess`: RoboCasa's own process for one scene, which is started when it is needed."""

import functools
import threading
import time
import weakref
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from rpent_nb._util.arrays import Floats
from rpent_nb._util.disk_cache import content_hash
from rpent_nb.env.robot import ReplayResult
from rpent_nb.errors import SetupError, SimulatorError, UsageError
from rpent_nb.robots.remote.connection import LOAD_TIMEOUT_S, RobotConnection, RobotRefusedError
from rpent_nb.robots.remote.replies import StepReply, checked
from rpent_nb.robots.robocasa.install import RoboCasaInstall
from rpent_nb.robots.robocasa.outline import KitchenOutline

_SERVER_FOLDER = Path(__file__).with_name("server")
_HANDOVER_S = 1.0
# A cached start may come from another CPU, whose BLAS rounds otherwise: by 2e-8 in one kitchen.
_START_TOLERANCE = 1e-5
_REPLAY_STEPS = 100  # Sent at a time, so that the usual time limit holds for any episode.


@dataclass(frozen=True, eq=False)
class KitchenRecipe:
    """All that decides a scene."""

    install: RoboCasaInstall
    task: str
    split: str
    seed: int

    @property
    def key(self) -> str:
        """A cache key that changes whenever the scene might."""
        facts = self.install.fingerprint, self.task, self.split, str(self.seed), _server_hash()
        return content_hash(*facts)

    def start(self, robot_class: str) -> RobotConnection:
        """Start a process for one of the classes of `server/kitchen.py`."""
        return RobotConnection.start(
            self.install.python,
            f"{_SERVER_FOLDER / 'kitchen.py'}:{robot_class}",
            environ=self.install.environ,
            name="RoboCasa's process",
        )

    def begin(self, connection: RobotConnection) -> None:
        """Have a process build the scene, in place of any other. `finish` must come next."""
        settings = {"task": self.task, "split": self.split, "seed": self.seed}
        connection.begin("load", **settings, stand_ins=self.install.stand_ins)

    def finish(self, connection: RobotConnection) -> Any:
        """Wait for the scene that `begin` asked for, and return its spec.

        Raises:
            UsageError: If these assets can't make the scene.
            SetupError: If the process failed in any other way.
        """
        try:
            return connection.finish(LOAD_TIMEOUT_S)["spec"]
        except SimulatorError as error:
            connection.close(wait_s=0)
            if isinstance(error, RobotRefusedError) and error.kind == "ValueError":
                raise UsageError(error.reason) from None
            raise SetupError(f"Can't build {self.task}, seed {self.seed}. {error}") from None

    def replay(self, actions: Floats) -> ReplayResult:
        """Take an episode's actions in RoboCasa's unmodified environment."""
        connection = self.start("StockKitchen")
        try:
            self.begin(connection)
            self.finish(connection)
            batches = np.split(actions, range(_REPLAY_STEPS, len(actions), _REPLAY_STEPS))
            replies = [connection.call("replay", LOAD_TIMEOUT_S, actions=b) for b in batches]
        finally:
            connection.close()
        return ReplayResult(any(reply["solved"] for reply in replies), replies[-1]["qpos"])


class KitchenProcess:
    """Steps one scene from any of its states, in a process that it can do without at any time.

    Starting RoboCasa takes three times as long as building a scene in it. So a new scene takes
    over the process of an older one that is not in a call, or has only just been closed. Should
    the older one be stepped again, it starts another, as it does after a crash.

    Attributes:
        start: The episode's first state, once it is known.
        waited_s: The seconds spent waiting for processes to build the scene.
    """

    def __init__(self, recipe: KitchenRecipe) -> None:
        self.start: Floats | None = None
        self.waited_s = 0.0
        self._recipe = recipe
        self._lock = threading.RLock()  # Held while the process is in use.
        self._connection: RobotConnection | None = None
        self._may_take_over = True  # Only once, or two scenes would take a process in turns.
        self._outline: KitchenOutline | None = None  # None while the scene is being built.
        self._state: Floats | None = None  # The one that the process is in, if that is known.
        _scenes.add(self)

    def launch(self) -> RobotConnection:
        """Have a process build the scene unless one has, and do not wait for it."""
        with self._lock:
            if self._connection is None or not self._connection.is_open:
                self._connection = self._take_over() or self._recipe.start("Kitchen")
                self._outline = self._state = None
                self._recipe.begin(self._connection)
            return self._connection

    def build(self, mujoco_version: str) -> tuple[KitchenOutline, Any]:
        """Return the scene's outline, and its model: bytes for this MuJoCo, or else XML text.

        Raises:
            UsageError: If these assets can't make the scene.
            SetupError: If the process failed to build it for any other reason.
        """
        with self._lock:
            connection, outline = self._wait()
            return outline, connection.call("model", LOAD_TIMEOUT_S, mujoco_version=mujoco_version)

    def step(self, state: Floats, action: Floats) -> Floats:
        """Return the state after an action, in one round trip."""
        with self._lock:
            try:
                connection, _ = self._wait()
            except (SetupError, UsageError) as error:
                raise SimulatorError(str(error)) from None
            is_there = self._state is not None and self._state.tobytes() == state.tobytes()
            self._state = None
            answer = connection.call("step", action=action, state=None if is_there else state)
            after: Floats = checked(connection, StepReply, answer, "step").state
            if len(after) != len(state):
                raise connection.fail(f"sent a state of {len(after)} numbers, not {len(state)}")
            self._state = after
            return after

    def close(self) -> None:
        """End the process, unless the next scene takes it over within a second."""
        if self._outline is None:
            self._end()
        else:
            timer = threading.Timer(_HANDOVER_S, self._end)
            timer.daemon = True  # The process dies with this one in any case.
            timer.start()

    def _end(self) -> None:
        with self._lock:
            if self._connection:
                self._connection.close(wait_s=0)

    def _wait(self) -> tuple[RobotConnection, KitchenOutline]:
        """Return the process and the scene's outline, once it has built the scene."""
        connection = self.launch()
        if self._outline is None:
            began = time.monotonic()
            outline = checked(connection, KitchenOutline, self._recipe.finish(connection), "load")
            self._state = checked(connection, StepReply, connection.call("start"), "start").state
            if self.start is None:
                self.start = self._state
            elif not _is_same_start(self.start, self._state):
                raise connection.fail("built another scene than before from the same seed")
            self._outline = outline
            self.waited_s += time.monotonic() - began
        return connection, self._outline

    def _take_over(self) -> RobotConnection | None:
        """Take the idle process of another scene of the same install, if there is one."""
        others = list(_scenes) if self._may_take_over else []
        self._may_take_over = False
        for other in others:
            if other._recipe.install == self._recipe.install and other._lock.acquire(False):
                try:
                    connection = other._connection
                    if connection and connection.is_open and other._outline is not None:
                        other._connection = None
                        return connection
                finally:
                    other._lock.release()
        return None


_scenes = weakref.WeakSet[KitchenProcess]()


def _is_same_start(known: Floats, built: Floats) -> bool:
    """Return whether two first states are of one scene. The extras are whole, so must be equal."""
    return known.shape == built.shape and np.allclose(known, built, rtol=0, atol=_START_TOLERANCE)


@functools.cache
def _server_hash() -> str:
    return content_hash(*(path.read_bytes() for path in sorted(_SERVER_FOLDER.glob("*.py"))))
