"""The camera images of one recorded state."""

import contextlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from rpent_nb._util.arrays import Floats, Image
from rpent_nb._util.serial_executor import SessionClosedError
from rpent_nb.config.options import check_size
from rpent_nb.env.camera import Orbit, PinholeCamera
from rpent_nb.env.image_labels import draw_labels
from rpent_nb.env.interface import Edits, Quality, StateRenderer
from rpent_nb.env.robot import Robot, Task
from rpent_nb.env.sim_thread import Room, T, scene_pool
from rpent_nb.errors import UsageError, unknown_name_message
from rpent_nb.tools.result import ImageLabel


@dataclass(frozen=True, eq=False, repr=False)
class CameraImages(Mapping[str, Image]):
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
    """Whether the scene is loaded again if `stage` has closed. If not, that raises `SessionClosedError`."""
    tags: Mapping[str, Sequence[ImageLabel]] = field(default_factory=dict)
    """What is drawn on each camera's colour image, in pixels of `size`."""

    def render(
        self, camera: str | Orbit, size: int | None = None, quality: Quality = "fast"
    ) -> Image:
        """The same moment from another place, or at another size or quality."""
        view = (self.state, self.edits, *self._view(camera, size), quality)
        image = self._in_room(lambda room: room.render(*view))
        tags = self.tags.get(camera) if isinstance(camera, str) else None
        return draw_labels(image, tags, self.size) if tags else image

    def depth(self, camera: str | Orbit, size: int | None = None) -> Floats:
        """Metres along the optical axis for each pixel; NaN where nothing is seen."""
        view = self._view(camera, size)
        return self.look(lambda scene: scene.depth(self.state, *view, self.edits))

    def calibration(self, camera: str | Orbit, size: int | None = None) -> PinholeCamera:
        """What turns pixels into world points, and back."""
        view = self._view(camera, size)
        return self.look(lambda scene: scene.camera(self.state, *view, self.edits))

    def look(self, job: Callable[[StateRenderer], T]) -> T:
        """Run a job on this task's scene, which is loaded again if it has to be."""
        return self._in_room(lambda room: room.look(job))

    def _view(self, camera: str | Orbit, size: int | None) -> tuple[str | Orbit, int]:
        if not isinstance(camera, Orbit) and camera not in self.cameras:
            raise UsageError(unknown_name_message("camera", camera, self.cameras))
        return camera, self.size if size is None else check_size(size)

    def _in_room(self, job: Callable[[Room], T]) -> T:
        if self.stage is not None:
            with contextlib.suppress(SessionClosedError):
                return job(self.stage)
        if not self.reloads:
            raise SessionClosedError
        return scene_pool.use(self.robot, self.task, job)

    def __getitem__(self, camera: str) -> Image:
        if camera not in self:
            raise KeyError(unknown_name_message("camera", camera, self))
        return self.render(camera)

    def __contains__(self, camera: object) -> bool:
        return camera in self.cameras

    def __iter__(self) -> Iterator[str]:
        return iter(self.cameras)

    def __len__(self) -> int:
        return len(self.cameras)

    def __repr__(self) -> str:
        return f"<Images {', '.join(self)}: {self.size}x{self.size}>"
