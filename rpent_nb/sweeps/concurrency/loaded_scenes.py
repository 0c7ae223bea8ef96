"""The scenes that one worker has loaded, which it lends to its episodes."""

import contextlib
import threading
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass

from rpent_nb.env.robot import Robot, Task
from rpent_nb.env.sharing import SceneShare, SharedScene, can_share
from rpent_nb.env.sharing.job_queue import AroundJob
from rpent_nb.env.sim_thread import SimThread
from rpent_nb.sweeps.schedule import Scene


@dataclass(eq=False)
class _LoadedScene:
    name: Scene
    sim_thread: SimThread
    shared: SharedScene | None
    users: int = 1


class LoadedScenes:
    """Loads each scene once for all the episodes that can share it. Any thread may use it.

    A scene that no episode is on stays until another is loaded, or `free` names it.

    Attributes:
        loading: Held while a scene loads. One loads at a time, as that takes far more memory than
            keeping it does.
    """

    def __init__(self) -> None:
        self.loading = threading.Lock()
        self._lock = threading.Lock()
        self._scenes: list[_LoadedScene] = []

    @contextlib.contextmanager
    def borrow(
        self,
        name: Scene,
        robot: Robot,
        task: Task,
        while_busy: AroundJob,
        on_turn: Callable[[], None],
    ) -> Iterator[SimThread]:
        """Yield a task's scene for one episode. It is a `SceneShare` if the robot allows that.

        Args:
            name: What the driver calls the scene.
            robot: Loads it, if need be.
            task: Its task.
            while_busy: Gives a context that is open while this episode loads or uses the scene.
            on_turn: Called once it no longer waits for another episode's scene to load.
        """
        if scene := self._join(task):
            on_turn()
        else:
            with self.loading:
                on_turn()
                with while_busy():
                    scene = self._join(task) or self._load(name, robot, task)
        try:
            if scene.shared is None:
                yield scene.sim_thread
            else:
                with contextlib.closing(SceneShare(scene.shared, while_busy)) as share:
                    yield share
        finally:
            with self._lock:
                scene.users -= 1

    def free(self, names: Collection[Scene] | None = None) -> None:
        """Free those of some scenes that no episode is on. By default, all such scenes."""
        with self._lock:
            idle = [s for s in self._scenes if not s.users and (names is None or s.name in names)]
            self._scenes = [scene for scene in self._scenes if scene not in idle]
        for scene in idle:
            scene.sim_thread.close()

    def _join(self, task: Task) -> _LoadedScene | None:
        with self._lock:
            for scene in self._scenes:
                if scene.sim_thread.task == task and (scene.shared or not scene.users):
                    scene.users += 1
                    return scene
        return None

    def _load(self, name: Scene, robot: Robot, task: Task) -> _LoadedScene:
        self.free()
        sim_thread = SimThread(robot, task)
        shared = SharedScene(sim_thread) if can_share(sim_thread) else None
        with self._lock:
            self._scenes.append(scene := _LoadedScene(name, sim_thread, shared))
        return scene
