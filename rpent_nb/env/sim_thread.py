"""The simulator thread: it owns a robot's environment, and everything that moves it runs there."""

import threading
import weakref
from collections.abc import Callable
from typing import Any, cast

from rpent_nb._util.serial_executor import SessionClosedError
from rpent_nb.env.clock import PausableClock
from rpent_nb.env.interface import (
    Capability,
    Env,
    EnvSpec,
    Redrawable,
    StateRenderer,
    capabilities_of,
)
from rpent_nb.env.render_thread import RenderThread
from rpent_nb.env.robot import Robot, Task
from rpent_nb.env.simulator import as_env
from rpent_nb.errors import UsageError

_WHAT_IS_MISSING: dict[Capability, str] = {
    "restorable": "can't restore a past state",
    "redrawable": "can't draw other views or past states",
    "editable": "has no model or data to edit",
    "tracks_hand": "does not report its hand",
}


def require_capability(
    capabilities: tuple[Capability, ...], needed: Capability, action: str
) -> None:
    """Refuse an action that a robot can't do. Call this before anything moves or is written.

    Args:
        capabilities: Those that the robot has.
        needed: The one that the action needs.
        action: What was asked for, as it follows "Can't", such as "rewind".

    Raises:
        UsageError: If the robot lacks the capability.
    """
    if needed not in capabilities:
        raise UsageError(f"Can't {action}: this robot {_WHAT_IS_MISSING[needed]}.")


class SimThread(RenderThread[Env]):
    """Loads a task's environment on a thread of its own.

    Attributes:
        robot: The plug-in that loaded it.
        task: The task that it was loaded for.
        spec: The environment's spec.
        capabilities: The optional protocols that the environment implements.
        raw_access_granted: Whether a person has been handed `sim.model` or `sim.data`, and so may
            write to them at any time.
    """

    spec: EnvSpec
    capabilities: tuple[Capability, ...]

    def __init__(self, robot: Robot, task: Task) -> None:
        self.robot, self.task = robot, task
        self.raw_access_granted = False
        self._as_loaded: Any = None
        self._render_copy: RenderThread[StateRenderer] | None = None
        self._copying = threading.RLock()
        super().__init__(self._load, "rpent-simulator")
        _sim_threads[id(self)] = self

    @property
    def env(self) -> Env:
        """The environment. Call its methods only from a job on `executor`."""
        return self._loaded()

    @property
    def simulator(self) -> Any:
        """The very object that `Robot.load` returned, which the robot's own tools work on."""
        if self.closed:
            raise SessionClosedError
        return self._as_loaded

    @property
    def on_render_copy_thread(self) -> bool:
        """Whether the caller runs on the thread of `render_copy`."""
        return self._render_copy is not None and self._render_copy.executor.is_current

    def new_clock(self) -> PausableClock:
        """Return a running clock for a time limit, which leaves out the scene's loading."""
        return PausableClock(self.env)

    def require(self, capability: Capability, action: str) -> None:
        """Raise `UsageError`, saying "Can't {action}", unless the robot has a capability."""
        require_capability(self.capabilities, capability, action)

    def render_copy(self) -> RenderThread[Any]:
        """Return a copy of a `Redrawable` scene on another thread, to draw while the robot moves.

        It is made on first use, and closes with this thread.
        """
        self.executor.require_own_process()
        if self.executor.is_current:  # Whoever is making the copy waits for this very thread.
            return self._render_copy or self
        with self._copying:
            if self._render_copy is None:
                finish_copy = self.run(lambda env: cast(Redrawable, env).render_copy())
                self._render_copy = RenderThread(finish_copy, "rpent-view")
                if self.closed:
                    self._render_copy.close()
            return self._render_copy

    def close(self, first: Callable[[], None] = lambda: None) -> None:
        """Run `first` on the simulator thread, then free the environment and its render copy."""
        super().close(first)
        if not (self.executor.is_current or self.executor.is_inherited):
            with self._copying:  # Wait for a copy that is being made, which then closes itself.
                pass

    def _load(self) -> Env:
        # No local may hold the scene here: loading OpenGL keeps this frame alive for good.
        self._as_loaded = self.robot.load(self.task)
        return self._adapt()

    def _adapt(self) -> Env:
        env = as_env(self._as_loaded)
        self.spec, self.capabilities = env.spec, capabilities_of(env)
        return env

    def _unload(self) -> None:
        self._as_loaded = None
        super()._unload()
        if self._render_copy:
            self._render_copy.close()


_sim_threads = weakref.WeakValueDictionary[int, SimThread]()


def find_loaded(
    robot: Robot, task: Task, *, only_render_copies: bool = False
) -> RenderThread[Any] | None:
    """Find a thread that can draw a task's states without loading its scene.

    Args:
        robot: The robot, since two robots may have equal tasks.
        task: The task whose scene is wanted.
        only_render_copies: Never return a simulator thread, which may be busy moving the robot.

    Returns:
        A render copy if there is one, or else the newest simulator thread, or else None.
    """
    threads = (reference() for reference in _sim_threads.valuerefs())
    loaded = [
        thread
        for thread in threads
        if thread
        and not thread.closed
        and not thread.executor.is_inherited
        and thread.task == task
        and type(thread.robot) is type(robot)
    ]
    for thread in loaded:
        if thread._render_copy:
            return thread._render_copy
    return loaded[-1] if loaded and not only_render_copies else None
