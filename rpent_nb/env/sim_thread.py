"""A loaded scene on its own thread, and the pictures that are drawn from its states."""

import atexit
import threading
import weakref
from collections.abc import Callable
from typing import TypeVar

from rpent_nb.env.interface import StateRenderer
from rpent_nb.env.render_thread import RenderThread
from rpent_nb.env.robot import Robot, Task
from rpent_nb.env.simulator import Simulator

T = TypeVar("T")
Room = RenderThread[StateRenderer]

TWIN_THREAD = "rpent-view"

_SPARES = 2  # So that two saved runs can be set side by side.


class SimThread(RenderThread[Simulator]):
    """Owns a simulator and its GL context.

    Attributes:
        exposed: Whether a person has had the model or the data in hand, and so may write to them.
    """

    def __init__(self, robot: Robot, task: Task) -> None:
        self.robot, self.task, self.raw_access_granted = robot, task, False
        self._twin: Room | None = None
        self._twinning = threading.RLock()
        super().__init__(lambda: robot.load(task), "rpent-simulator")
        _stages[id(self)] = self

    @property
    def simulator(self) -> Simulator:
        """The simulator. Call its methods from a job on `owner`."""
        return self._loaded()

    def twin(self) -> Room:
        """A copy of the scene on another thread, for pictures that don't hold the robot up.

        It is made at the first need, and closes with this stage.
        """
        if self.owner.is_current:  # Whoever is making the twin waits for this thread.
            return self._twin or self
        with self._twinning:
            if self._twin is None:
                self._twin = RenderThread(
                    self.owner.call(lambda: self.simulator.twin()), TWIN_THREAD
                )
                if self.closed:
                    self._twin.close()
            return self._twin

    def close(self, first: Callable[[], None] = lambda: None) -> None:
        """The same, for the twin too."""
        super().close(first)
        if not self.owner.is_current:
            with self._twinning:  # One that is being made closes itself.
                pass

    def _unload(self) -> None:
        super()._unload()
        if self._twin:
            self._twin.close()


_stages = weakref.WeakValueDictionary[int, SimThread]()


def find_loaded(task: Task, *, only_twins: bool = False) -> Room | None:
    """Somewhere to draw a task's states without loading its scene: a twin, or else a stage."""
    stages = (reference() for reference in _stages.valuerefs())
    found = [stage for stage in stages if stage and stage.task == task and not stage.closed]
    twins = (stage._twin for stage in found if stage._twin)
    return next(twins, found[-1] if found and not only_twins else None)


class ScenePool:
    """The latest scenes that were reloaded to draw states whose session is gone."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._stages: dict[Task, SimThread] = {}

    def use(self, robot: Robot, task: Task, job: Callable[[Room], T]) -> T:
        with self._lock:
            stage = self._stages.pop(task, None)
            if stage is None:
                self.close(keep=_SPARES - 1)
                stage = SimThread(robot, task)
                atexit.unregister(self.close)
                atexit.register(self.close)  # After loading, to run before the GL driver's hook.
            self._stages[task] = stage
            return job(stage)

    def close(self, keep: int = 0) -> None:
        while len(self._stages) > keep:
            self._stages.pop(next(iter(self._stages))).close()


scene_pool = ScenePool()
