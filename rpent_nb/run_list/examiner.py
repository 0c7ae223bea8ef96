"""Work out what a list can't read off the disk: a run's cause, its thumbnail, and hidden damage."""

import dataclasses
import threading
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

from rpent_nb.diagnosis import stored
from rpent_nb.env import ground_truth
from rpent_nb.env.robot import Task
from rpent_nb.env.scene_pool import ScenePool
from rpent_nb.env.sim_thread import find_loaded
from rpent_nb.errors import UsageError
from rpent_nb.run_list.checks import find_damage, glance
from rpent_nb.run_list.entry import ListedRun
from rpent_nb.run_list.memo import KnownCause, Memo, key_of
from rpent_nb.session.diagnosing import diagnose_saved
from rpent_nb.session.saved_run import SavedRun

T = TypeVar("T")


def checked(entry: ListedRun) -> ListedRun:
    """Return a run's entry after parsing all its files, which takes a few milliseconds."""
    if entry.kind == "sweep" or entry.damage or not (damage := find_damage(entry.directory)):
        return entry
    unknown = dict.fromkeys(("solved", "cause", "diagnosis", "_pictured"))
    return dataclasses.replace(
        entry,
        outcome="damaged",
        verdict="damaged",
        damage=damage,
        **unknown,  # type: ignore[arg-type]
    )


class Examiner:
    """Diagnoses and draws saved runs, one at a time, and remembers the answers.

    It borrows a panel's copy of a scene if there is one. Otherwise it loads a scene of its own, and
    holds at most one, so that it never makes a robot wait or frees a scene that a panel shows.
    """

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._pool = ScenePool()
        self._task: Task | None = None

    def diagnose(self, directory: Path, key: str) -> KnownCause:
        """Return a run's cause. It raises whatever the robot raises as it loads.

        Raises:
            UsageError: If the run has gone on since it was listed, and so may be in mid-episode.
        """

        def job(saved: SavedRun) -> KnownCause:
            if key != key_of(str(directory), glance(str(directory)).written_ns):
                raise UsageError("It has gone on since it was listed.")
            diagnosis = diagnose_saved(saved, saved.tree.head, only_render_copies=True)
            return Memo().keep_cause(key, diagnosis)

        return self._with_scene(directory, job)

    def draw(self, directory: Path, key: str) -> bytes:
        """Return a JPEG of the moment when a run went wrong, if known, or else of its end."""

        def job(saved: SavedRun) -> bytes:
            memo = Memo()
            known = memo.cause(str(directory), key)
            state = saved.last_row if known is None or known.state is None else known.state
            with ground_truth.as_person():
                jpeg = stored.draw(saved.frame(state, stored.PICTURE_SIZE))
            memo.keep_thumbnail(key, jpeg)
            return jpeg

        return self._with_scene(directory, job)

    def free_scene(self) -> None:
        """Free the scene that it has loaded, if any."""
        with self._lock:
            self._pool.close()

    def _with_scene(self, directory: Path, job: Callable[[SavedRun], T]) -> T:
        saved = SavedRun(directory)
        if not saved.began or "redrawable" not in saved.result.storage.capabilities:
            return job(saved)
        with self._lock:
            if copy := find_loaded(saved.robot, saved.task, only_render_copies=True):
                return job(SavedRun(directory, copy))
            if saved.task != self._task:
                self._pool.close()
            self._task = saved.task
            return self._pool.use(
                saved.robot, saved.task, lambda thread: job(SavedRun(directory, thread))
            )
