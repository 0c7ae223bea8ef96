"""A loaded scene on its own thread, and the pictures that are drawn from its states."""

import atexit
import contextlib
import threading
import weakref
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TypeVar

from rpent_nb.camera import Camera, Orbit
from rpent_nb.darkroom import Darkroom
from rpent_nb.errors import UsageError, unknown
from rpent_nb.options import check_size
from rpent_nb.owner import Closed
from rpent_nb.robot import Edits, Floats, Image, Observer, Quality, Robot, Simulator, Task
from rpent_nb.tags import Tag, draw_tags

T = TypeVar("T")
Room = Darkroom[Observer]

TWIN_THREAD = "rpent-view"

_SPARES = 2  # So that two saved runs can be set side by side.


class Stage(Darkroom[Simulator]):
    """Owns a simulator and its GL context.

    Attributes:
        exposed: Whether a person has had the model or the data in hand, and so may write to them.
    """

    def __init__(self, robot: Robot, task: Task) -> None:
        self.robot, self.task, self.exposed = robot, task, False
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
                self._twin = Darkroom(self.owner.call(lambda: self.simulator.twin()), TWIN_THREAD)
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


_stages = weakref.WeakValueDictionary[int, Stage]()


def at_hand(task: Task, *, only_twins: bool = False) -> Room | None:
    """Somewhere to draw a task's states without loading its scene: a twin, or else a stage."""
    stages = (reference() for reference in _stages.valuerefs())
    found = [stage for stage in stages if stage and stage.task == task and not stage.closed]
    twins = (stage._twin for stage in found if stage._twin)
    return next(twins, found[-1] if found and not only_twins else None)


class _Spares:
    """The latest scenes that were reloaded to draw states whose session is gone."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._stages: dict[Task, Stage] = {}

    def use(self, robot: Robot, task: Task, job: Callable[[Room], T]) -> T:
        with self._lock:
            stage = self._stages.pop(task, None)
            if stage is None:
                self.close(keep=_SPARES - 1)
                stage = Stage(robot, task)
                atexit.unregister(self.close)
                atexit.register(self.close)  # After loading, to run before the GL driver's hook.
            self._stages[task] = stage
            return job(stage)

    def close(self, keep: int = 0) -> None:
        while len(self._stages) > keep:
            self._stages.pop(next(iter(self._stages))).close()


spares = _Spares()


@dataclass(frozen=True, eq=False, repr=False)
class Frame(Mapping[str, Image]):
    """Camera name to upright uint8 HxWx3 image, for one state. Each is rendered on first access.

    The methods take a camera's name or an `Orbit`, and by default the size of these images.
    """

    robot: Robot
    task: Task
    state: Floats
    edits: Edits
    row: int | None
    """Where the run directory keeps `state`. A preview's is kept nowhere."""
    cameras: tuple[str, ...]
    size: int
    stage: Room | None = None
    reloads: bool = True
    """Whether the scene is loaded again if `stage` has closed. If not, that raises `Closed`."""
    tags: Mapping[str, Sequence[Tag]] = field(default_factory=dict)
    """What is drawn on each camera's colour image, in pixels of `size`."""

    def render(
        self, camera: str | Orbit, size: int | None = None, quality: Quality = "fast"
    ) -> Image:
        """The same moment from another place, or at another size or quality."""
        view = (self.state, self.edits, *self._view(camera, size), quality)
        image = self._in_room(lambda room: room.render(*view))
        tags = self.tags.get(camera) if isinstance(camera, str) else None
        return draw_tags(image, tags, self.size) if tags else image

    def depth(self, camera: str | Orbit, size: int | None = None) -> Floats:
        """Metres along the optical axis for each pixel; NaN where nothing is seen."""
        view = self._view(camera, size)
        return self.look(lambda scene: scene.depth(self.state, *view, self.edits))

    def calibration(self, camera: str | Orbit, size: int | None = None) -> Camera:
        """What turns pixels into world points, and back."""
        view = self._view(camera, size)
        return self.look(lambda scene: scene.camera(self.state, *view, self.edits))

    def look(self, job: Callable[[Observer], T]) -> T:
        """Run a job on this task's scene, which is loaded again if it has to be."""
        return self._in_room(lambda room: room.look(job))

    def _view(self, camera: str | Orbit, size: int | None) -> tuple[str | Orbit, int]:
        if not isinstance(camera, Orbit) and camera not in self.cameras:
            raise UsageError(unknown("camera", camera, self.cameras))
        return camera, self.size if size is None else check_size(size)

    def _in_room(self, job: Callable[[Room], T]) -> T:
        if self.stage is not None:
            with contextlib.suppress(Closed):
                return job(self.stage)
        if not self.reloads:
            raise Closed
        return spares.use(self.robot, self.task, job)

    def __getitem__(self, camera: str) -> Image:
        if camera not in self:
            raise KeyError(unknown("camera", camera, self))
        return self.render(camera)

    def __contains__(self, camera: object) -> bool:
        return camera in self.cameras

    def __iter__(self) -> Iterator[str]:
        return iter(self.cameras)

    def __len__(self) -> int:
        return len(self.cameras)

    def __repr__(self) -> str:
        return f"<Images {', '.join(self)}: {self.size}x{self.size}>"
