"""Scenes that are loaded again to draw states whose session has closed."""

import atexit
import os
import threading
from collections.abc import Callable
from typing import TypeVar

from rpent_nb.env.robot import Robot, Task
from rpent_nb.env.scene_inputs import is_outdated
from rpent_nb.env.sim_thread import SimThread

T = TypeVar("T")

_POOL_SIZE = 2  # So that two saved runs can be shown side by side.


class ScenePool:
    """Keeps the most recently used of those scenes loaded."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._threads: dict[tuple[type[Robot], Task], SimThread] = {}
        self._last_robot: Robot | None = None

    def use(self, robot: Robot, task: Task, job: Callable[[SimThread], T]) -> T:
        """Call a function with a task's scene, which is loaded if it is missing or outdated."""
        key = type(robot), task
        with self._lock:
            thread = self._threads.pop(key, None)
            if thread and thread.executor.is_inherited:  # A forked child lacks the thread.
                thread = None
            # Checked once for each run that is drawn, because a check takes longer than an image.
            if thread and robot is not self._last_robot and is_outdated(thread.robot, task):
                thread.close()
                thread = None
            self._last_robot = robot
            if thread is None:
                self.close(keep=_POOL_SIZE - 1)
                thread = SimThread(robot, task)
                # Registered after loading, so that it runs before the GL driver's own exit hook.
                atexit.unregister(self.close)
                atexit.register(self.close)
            self._threads[key] = thread
            return job(thread)

    def renew_lock(self) -> None:
        """Replace the lock in a forked child, where a thread that held it would never let go."""
        self._lock = threading.Lock()

    def close(self, keep: int = 0) -> None:
        """Free all scenes but the `keep` most recently used."""
        while len(self._threads) > keep:
            self._threads.pop(next(iter(self._threads))).close()


scene_pool = ScenePool()
os.register_at_fork(after_in_child=scene_pool.renew_lock)
