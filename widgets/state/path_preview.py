"""Preview the call that may be made next, so that the cameras can draw the end effector's path."""

import contextlib
import math
import time
from collections.abc import Callable, Iterable

import numpy as np

from rpent_nb._util.arrays import Floats
from rpent_nb.env.camera import Point
from rpent_nb.session.session import Session
from rpent_nb.widgets._base.background import CoalescingWorker, JobQueue
from rpent_nb.widgets.state.spatial_arguments import SpatialArguments
from rpent_nb.widgets.state.types import DraftCall

_DELAY_S = 0.15  # Lets the cameras draw the end of the last move first.
# The most points for the paths of several arms. The cameras thin a path of 60 or more, which could
# drop the gap between two.
_MOST_POINTS = 58
_STILL_M = 0.005  # An arm that stays within this has no path to draw, if another has.
_GAP = (math.nan, math.nan, math.nan)


class PathPreview:
    """Finds the end effector's path for a call, in the background.

    It previews only a call that has a world point among its arguments. It never previews a tool
    that reads ground truth, which would mark the episode as privileged.

    Args:
        session: Returns the session.
        actions: The queue of a person's actions. Previews wait in it too, so that no click starts
            a run's clock while the simulator is busy with one.
        on_found: Called when there is a new path.
    """

    def __init__(
        self, session: Callable[[], Session], actions: JobQueue, on_found: Callable[[], None]
    ) -> None:
        self._session = session
        self._actions = actions
        self._on_found = on_found
        self._requested: tuple[DraftCall | None, object] = (None, None)
        self._answer: tuple[object, tuple[Point, ...]] = (None, ())
        self._worker = CoalescingWorker(self._queue_preview)

    @property
    def path(self) -> tuple[Point, ...]:
        """The path of the call last requested, in world metres. It is empty until it is known.

        The paths of several arms follow each other, with a point of NaN between them.
        """
        requested, path = self._answer
        return path if requested is self._requested else ()

    def request(self, call: DraftCall | None, state: object) -> None:
        """Preview a call, unless it has already been previewed from the same `state`."""
        if (call, state) != self._requested:
            self._requested = call, state
            if call and SpatialArguments.of(call.arguments).points:
                self._worker.wake()

    def _queue_preview(self) -> None:
        requested = self._requested
        time.sleep(_DELAY_S)
        self._actions.add(lambda: self._preview(requested))

    def _preview(self, requested: tuple[DraftCall | None, object]) -> None:
        if requested is not self._requested or (call := requested[0]) is None:
            return
        with contextlib.suppress(Exception):  # A bad call has no path. Making it says why.
            session = self._session()
            run = session.latest_run
            clock_runs = run and not run.done and not run.pending
            tool = session.tools[call.tool]
            # A user-defined tool may have side effects that a preview can't undo.
            if not (clock_runs or tool.privileged or tool.is_user_defined):
                paths = session.preview(call.tool, **call.arguments).hand_paths
                self._answer = requested, _joined(paths.values())
                self._on_found()


def _joined(all_paths: Iterable[Floats]) -> tuple[Point, ...]:
    """Return the paths of the arms that move as one, with a gap between any two."""
    all_paths = list(all_paths)
    paths = [path for path in all_paths if np.ptp(path, axis=0).max() > _STILL_M] or all_paths[:1]
    if len(paths) == 1:
        return tuple(map(tuple, paths[0].tolist()))
    points: list[Point] = []
    for path in paths:
        kept = np.linspace(0, len(path) - 1, _MOST_POINTS // len(paths) - 1).round().astype(int)
        points += [*map(tuple, path[kept].tolist()), _GAP]
    return tuple(points[:-1])
