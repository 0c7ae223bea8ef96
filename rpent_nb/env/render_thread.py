"""A thread that owns a loaded scene and its GL context, and caches the images that it draws."""

from collections import OrderedDict
from collections.abc import Callable, Hashable
from typing import Any, Generic, TypeVar

from rpent_nb._util import heap
from rpent_nb._util.arrays import Floats, Image
from rpent_nb._util.serial_executor import SerialExecutor, SessionClosedError
from rpent_nb.env.camera import Orbit
from rpent_nb.env.interface import Edits, Env, Quality, StateRenderer

T = TypeVar("T")
SceneT = TypeVar("SceneT", bound=Env | StateRenderer, covariant=True)

_IMAGE_CACHE_BYTES = 48 * 2**20


class RenderThread(Generic[SceneT]):
    """Loads a scene on a thread of its own. Every method may be called from any thread.

    Args:
        load: Makes the scene. It runs on the new thread, and the constructor waits for it.
        name: The thread's name.

    Attributes:
        executor: Runs jobs on that thread, one at a time.
    """

    def __init__(self, load: Callable[[], SceneT], name: str) -> None:
        self.executor = SerialExecutor(name)
        self._scene: SceneT | None = None
        self._images: OrderedDict[Hashable, Image] = OrderedDict()
        try:
            self.executor.call(lambda: setattr(self, "_scene", load()))
        except BaseException:
            self.executor.close(self._unload, wait=False)
            raise

    @property
    def closed(self) -> bool:
        """Whether the scene has been freed."""
        return self._scene is None

    def run(self, job: Callable[[Any], T]) -> T:
        """Call a function with the scene, on the scene's thread, and return its result.

        Raises:
            SessionClosedError: If the scene has been freed.
        """
        return self.executor.call(lambda: job(self._loaded()))

    def render(
        self, state: Floats, edits: Edits, camera: str | Orbit, size: int, quality: Quality
    ) -> Image:
        """Draw a state as `StateRenderer.render` does. The image is cached, and so read-only."""
        key = (state.tobytes(), *edits.items(), camera, size, quality)

        def job(scene: StateRenderer) -> Image:
            if key not in self._images:
                image = scene.render(state, edits, camera, size, quality)
                image.flags.writeable = False
                self._images[key] = image
                while sum(cached.nbytes for cached in self._images.values()) > _IMAGE_CACHE_BYTES:
                    self._images.popitem(last=False)
            self._images.move_to_end(key)
            return self._images[key]

        return self.run(job)

    def close(self, first: Callable[[], None] = lambda: None) -> None:
        """Run `first` on the scene's thread, then free the scene and end the thread."""

        def last_job() -> None:
            try:
                first()
            finally:
                self._unload()

        self.executor.close(last_job)

    def _loaded(self) -> SceneT:
        if self._scene is None:
            raise SessionClosedError
        return self._scene

    def _unload(self) -> None:
        if self._scene is not None:
            self._scene.close()
        self._scene = None
        self._images.clear()
        heap.malloc_trim()
