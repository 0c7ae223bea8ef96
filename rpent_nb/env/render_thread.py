"""A thread with a GL context, on which pictures are drawn from recorded states."""

from collections import OrderedDict
from collections.abc import Callable, Hashable
from typing import Generic, TypeVar

from rpent_nb._util import heap
from rpent_nb._util.arrays import Floats, Image
from rpent_nb._util.serial_executor import SerialExecutor, SessionClosedError
from rpent_nb.env.camera import Orbit
from rpent_nb.env.interface import Edits, Quality, StateRenderer

T = TypeVar("T")
Scene = TypeVar("Scene", bound=StateRenderer, covariant=True)

_CACHED_BYTES = 48 * 2**20


class RenderThread(Generic[Scene]):
    """Owns what `load` makes. Every method may be called from any thread."""

    def __init__(self, load: Callable[[], Scene], name: str) -> None:
        self.owner = SerialExecutor(name)
        self._scene: Scene | None = None
        self._images: OrderedDict[Hashable, Image] = OrderedDict()
        try:
            self.owner.call(lambda: setattr(self, "_scene", load()))
        except BaseException:
            self.owner.close(self._unload, wait=False)
            raise

    @property
    def closed(self) -> bool:
        """Whether the scene has been freed."""
        return self._scene is None

    def look(self, job: Callable[[StateRenderer], T]) -> T:
        """Run a job on the scene, on its thread."""
        return self.owner.call(lambda: job(self._loaded()))

    def render(
        self, state: Floats, edits: Edits, camera: str | Orbit, size: int, quality: Quality
    ) -> Image:
        """Draw a state. The array is read-only, because recent ones are cached."""
        key = (state.tobytes(), *edits.items(), camera, size, quality)

        def job(scene: StateRenderer) -> Image:
            if key not in self._images:
                image = scene.render(state, edits, camera, size, quality)
                image.flags.writeable = False
                self._images[key] = image
                while sum(cached.nbytes for cached in self._images.values()) > _CACHED_BYTES:
                    self._images.popitem(last=False)
            self._images.move_to_end(key)
            return self._images[key]

        return self.look(job)

    def close(self, first: Callable[[], None] = lambda: None) -> None:
        """Run `first` on the owner thread, then free the scene and end the thread."""

        def last_job() -> None:
            try:
                first()
            finally:
                self._unload()

        self.owner.close(last_job)

    def _loaded(self) -> Scene:
        if self._scene is None:
            raise SessionClosedError
        return self._scene

    def _unload(self) -> None:
        if self._scene is not None:
            self._scene.close()
        self._scene = None
        self._images.clear()
        heap.malloc_trim()
