"""A loaded scene that is put into an episode's state whenever that episode has a job to run."""

from __future__ import annotations

import contextlib
from collections import OrderedDict
from collections.abc import Callable, Iterator
from typing import Any, Protocol, cast, runtime_checkable

from rpent_nb._util.arrays import Floats, Image
from rpent_nb.env.camera import Orbit
from rpent_nb.env.clock import PausableClock
from rpent_nb.env.interface import Editable, Edits, Quality
from rpent_nb.env.render_thread import RenderThread
from rpent_nb.env.sharing.job_queue import AroundJob, EpisodeExecutor, SharedJobs
from rpent_nb.env.sim_thread import SimThread

_CACHED_IMAGES = 4  # For each episode: two cameras, before and after a call.


@runtime_checkable
class CopiesData(Protocol):
    """A simulator whose `data` has values that `restore` works out anew, such as its contacts."""

    def copy_data(self) -> Callable[[], object]:
        """Copy all of `data`, and return a function that writes the copy back."""


def can_share(sim_thread: SimThread) -> bool:
    """Return whether episodes can take turns on a scene.

    It must be able to give up its whole state and take it back, and to draw any episode's states.
    """
    has_snapshots = {"editable", "redrawable"} <= set(sim_thread.capabilities)
    return has_snapshots and sim_thread.task.scene_seed is None


class SharedScene:
    """Switches a scene between the episodes that have a `SceneShare` of it.

    Args:
        sim_thread: A scene for which `can_share` holds. It stays the caller's to close.
    """

    def __init__(self, sim_thread: SimThread) -> None:
        self.sim_thread = sim_thread
        self.jobs = SharedJobs(sim_thread.executor)
        self._live: SceneShare | None = None
        self._put_back: dict[SceneShare, Callable[[], None]] = {}

    def switch_to(self, share: SceneShare) -> None:
        """Save the live episode's state, and restore this one's. Call it on the simulator thread.

        An episode that has no state yet must begin with a reset.
        """
        if share is self._live:
            return
        if self._live:
            self._put_back[self._live] = self._save(self._live)
        self._live = None
        if put_back := self._put_back.get(share):
            put_back()
            del self._put_back[share]
        self._live = share

    def leave(self) -> None:
        """Forget the live episode. Call it from that episode's last job."""
        self._live = None

    def _save(self, share: SceneShare) -> Callable[[], None]:
        env, simulator = cast(Editable, self.sim_thread.env), self.sim_thread.simulator
        state, edits = env.snapshot(), env.model_edits()
        # Built-in tools read only what follows from the snapshot. A user's may read anything.
        needs_data = share.raw_access_granted and isinstance(simulator, CopiesData)
        write_data = simulator.copy_data() if needs_data else None

        def put_back() -> None:
            env.restore_edited(state, edits)
            if write_data:
                write_data()

        return put_back


class SceneShare(SimThread):
    """One episode's `SimThread` on a `SharedScene`. Each of its jobs finds the scene as it left it.

    Closing it leaves the scene loaded.

    Args:
        scene: The scene to share.
        while_busy: Gives a context that is open whenever this episode has the scene.
    """

    executor: EpisodeExecutor

    def __init__(self, scene: SharedScene, while_busy: AroundJob = contextlib.nullcontext) -> None:
        vars(self).update(vars(scene.sim_thread))  # In place of loading the scene again.
        self._shared, self._while_busy = scene, while_busy
        self._images = OrderedDict()
        self.raw_access_granted = False
        self.executor = EpisodeExecutor(scene.jobs, self._around_job, self._scene_loading_s)

    @contextlib.contextmanager
    def exclusively(self) -> Iterator[None]:
        """Keep other episodes off the scene, so that any thread may write to it in the block."""
        with self._shared.jobs.held_by(self.executor), self._while_busy():
            yield

    def new_clock(self) -> PausableClock:
        """Return a clock that also stands still while this episode queues for the scene."""
        return PausableClock(self.executor)

    def render(
        self, state: Floats, edits: Edits, camera: str | Orbit, size: int, quality: Quality
    ) -> Image:
        def job() -> Image:
            image = SimThread.render(self, state, edits, camera, size, quality)
            while len(self._images) > _CACHED_IMAGES:
                self._images.popitem(last=False)
            return image

        return self.executor.call(job)

    def render_copy(self) -> RenderThread[Any]:
        return self._shared.sim_thread.render_copy()

    @contextlib.contextmanager
    def _around_job(self) -> Iterator[None]:
        with self._while_busy():
            self._shared.switch_to(self)
            yield

    def _scene_loading_s(self) -> float:
        return getattr(self._scene, "loading_s", 0.0)

    def _unload(self) -> None:
        self._shared.leave()
        self._scene = self._as_loaded = None
        self._images.clear()
