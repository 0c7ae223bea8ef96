"""A loaded scene on its own thread, and the pictures that are drawn from its states."""

import atexit
import threading
from collections import OrderedDict
from collections.abc import Callable, Hashable, Iterator, Mapping
from dataclasses import dataclass
from typing import TypeVar

from rpent_nb.errors import unknown
from rpent_nb.owner import Closed, Owner
from rpent_nb.robot import Edits, Floats, Image, Quality, Robot, Simulator, Task

T = TypeVar("T")

_CACHED_BYTES = 48 * 2**20


class Stage:
    """Owns a simulator and its GL context. Every method may be called from any thread.

    Attributes:
        exposed: Whether a person has had the model or the data in hand, and so may write to them.
    """

    def __init__(self, robot: Robot, task: Task) -> None:
        self.robot, self.task = robot, task
        self.owner, self.exposed = Owner(), False
        self._simulator: Simulator | None = None
        self._images: OrderedDict[Hashable, Image] = OrderedDict()
        try:
            self.owner.call(self._load)
        except BaseException:
            self.owner.close(self._unload, wait=False)
            raise

    @property
    def simulator(self) -> Simulator:
        """The simulator. Call its methods from a job on `owner`."""
        if self._simulator is None:
            raise Closed
        return self._simulator

    def render(
        self, state: Floats, edits: Edits, camera: str, size: int, quality: Quality
    ) -> Image:
        """Draw a state. The array is read-only, because recent ones are cached."""
        return self.owner.call(lambda: self._render(state, edits, camera, size, quality))

    def close(self, first: Callable[[], None] = lambda: None) -> None:
        """Run `first` on the owner thread, then free the scene and end the thread."""

        def last_job() -> None:
            try:
                first()
            finally:
                self._unload()

        self.owner.close(last_job)

    def _load(self) -> None:
        self._simulator = self.robot.load(self.task)

    def _unload(self) -> None:
        if self._simulator is not None:
            self._simulator.close()
        self._simulator = None
        self._images.clear()

    def _render(
        self, state: Floats, edits: Edits, camera: str, size: int, quality: Quality
    ) -> Image:
        key = (state.tobytes(), *edits.items(), camera, size, quality)
        if key not in self._images:
            image = self.simulator.render(state, edits, camera, size, quality)
            image.flags.writeable = False
            self._images[key] = image
            while sum(cached.nbytes for cached in self._images.values()) > _CACHED_BYTES:
                self._images.popitem(last=False)
        self._images.move_to_end(key)
        return self._images[key]


class _Spare:
    """One scene, reloaded to draw states whose session is gone."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._stage: Stage | None = None

    def use(self, robot: Robot, task: Task, job: Callable[[Stage], T]) -> T:
        with self._lock:
            if self._stage is None or self._stage.task != task:
                self.close()
                self._stage = Stage(robot, task)
                atexit.register(self.close)  # After loading, to run before the GL driver's hook.
            return job(self._stage)

    def close(self) -> None:
        if self._stage is not None:
            atexit.unregister(self.close)
            self._stage.close()
            self._stage = None


spare = _Spare()


@dataclass(frozen=True, eq=False, repr=False)
class Frame(Mapping[str, Image]):
    """Camera name to upright uint8 HxWx3 image, for one state. Each is rendered on first access."""

    robot: Robot
    task: Task
    state: Floats
    edits: Edits
    row: int | None
    """Where the run directory keeps `state`. A preview's is kept nowhere."""
    cameras: tuple[str, ...]
    size: int
    stage: Stage | None = None

    def render(self, camera: str, size: int, quality: Quality = "fast") -> Image:
        """The same moment at another size or quality."""
        view = (self.state, self.edits, camera, size, quality)
        if self.stage is not None:
            try:
                return self.stage.render(*view)
            except Closed:
                pass
        return spare.use(self.robot, self.task, lambda stage: stage.render(*view))

    def __getitem__(self, camera: str) -> Image:
        if camera not in self.cameras:
            raise KeyError(unknown("camera", camera, self.cameras))
        return self.render(camera, self.size)

    def __contains__(self, camera: object) -> bool:
        return camera in self.cameras

    def __iter__(self) -> Iterator[str]:
        return iter(self.cameras)

    def __len__(self) -> int:
        return len(self.cameras)

    def __repr__(self) -> str:
        return f"<Images {', '.join(self.cameras)}: {self.size}x{self.size}>"
