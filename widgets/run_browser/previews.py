"""Fill in the rows in view, in the background: hidden damage, then causes and thumbnails."""

import contextlib
import functools
import math
import threading
import time
import weakref
from collections.abc import Callable
from pathlib import Path

from rpent_nb.errors import format_error
from rpent_nb.run_list import ListedRun
from rpent_nb.run_list.examiner import Examiner, checked
from rpent_nb.run_list.memo import Memo
from rpent_nb.sweeps.analysis.episodes import UNDIAGNOSED
from rpent_nb.widgets._base.background import CoalescingWorker, finish_before_exit

_REST_S = 0.3  # How long the rows must stay in view before a scene is loaded for one.
_KEEP_SCENE_S = 10.0  # How long an unused scene stays loaded, in case the person scrolls on.


class Previews:
    """What one browser has found out about its entries, beyond what the list says.

    Args:
        on_change: Called on a background thread with an entry's directory, when more is known.

    Attributes:
        in_view: The entries to work on.
    """

    def __init__(self, on_change: Callable[[Path], object]) -> None:
        self.in_view: list[ListedRun] = []
        self._on_change = on_change
        self._memo = Memo()
        self._moved_at = 0.0
        self._checked: dict[tuple[Path, str], ListedRun] = {}
        self._problems: dict[str, str] = {}
        self._checker = CoalescingWorker(self._check)
        _all_previews.add(self)

    def follow(self, entries: list[ListedRun]) -> None:
        """Work on these entries, and no longer on any others."""
        self.in_view, self._moved_at = entries, time.monotonic()
        if entries:
            self._checker.wake()

    def forget_problems(self) -> None:
        """Check every run again, and try again whatever has failed."""
        self._checked, self._problems = {}, {}

    def latest(self, entry: ListedRun) -> ListedRun:
        """Return an entry with all that has been found out about it."""
        return self._checked.get((entry.directory, entry._key), entry)

    def thumbnail(self, entry: ListedRun) -> bytes | None:
        """Return an entry's JPEG, or None if it has none yet."""
        if entry._pictured is None:
            return None
        return self._memo.thumbnail(entry._pictured, entry._key)

    def problem(self, entry: ListedRun) -> str:
        """Return why an entry's cause or thumbnail could not be worked out, or an empty string."""
        return self._problems.get(entry._key, "")

    def _check(self) -> None:
        for entry in self.in_view:
            if entry.kind == "run" and (entry.directory, entry._key) not in self._checked:
                self._checked[entry.directory, entry._key] = found = checked(entry)
                if found is not entry:
                    self._on_change(entry.directory)
        _due.set()
        _worker.wake()

    def _lacking(self) -> list[ListedRun]:
        """Return the entries in view that a scene must be loaded for."""
        entries = (self.latest(entry) for entry in self.in_view)
        return [
            entry
            for entry in entries
            if entry._key not in self._problems
            and (entry.kind == "sweep" or (entry.directory, entry._key) in self._checked)
            and (_lacks_cause(entry) or (entry._pictured and not self.thumbnail(entry)))
        ]

    def _examine(self, entry: ListedRun) -> None:
        try:
            if _lacks_cause(entry):
                known = _examiner.diagnose(entry.directory, entry._key)
                found = entry._with_cause(known.cause, known.summary)
                self._checked[entry.directory, entry._key] = found
            if entry._pictured and not self.thumbnail(entry):
                _examiner.draw(entry._pictured, entry._key)
        except Exception as error:  # A robot's plug-in may raise anything as it loads.
            self._problems[entry._key] = format_error(error)
        self._on_change(entry.directory)


def _lacks_cause(entry: ListedRun) -> bool:
    return entry.kind == "run" and entry.cause == UNDIAGNOSED


def _work() -> None:
    """Examine the entries in view in any browser, those of one scene together. Then free that."""
    scene, used_at = None, -math.inf
    with contextlib.suppress(RuntimeError):  # The process is exiting.
        while True:
            _due.clear()
            now, browsers = time.monotonic(), list(_all_previews)
            if any(now < previews._moved_at + _REST_S for previews in browsers):
                time.sleep(_REST_S)
            elif jobs := [(one, entry) for one in browsers for entry in one._lacking()]:
                previews, entry = next((job for job in jobs if _scene_of(job[1]) == scene), jobs[0])
                finish_before_exit(functools.partial(previews._examine, entry))
                scene, used_at = _scene_of(entry), time.monotonic()
            elif not _due.wait(max(used_at + _KEEP_SCENE_S - now, 0)):
                finish_before_exit(_examiner.free_scene)
                return


def _scene_of(entry: ListedRun) -> tuple[object, ...]:
    return entry.robot, entry.suite, entry.task


# A scene takes most of a gigabyte, so all the browsers share one.
_all_previews = weakref.WeakSet[Previews]()
_examiner = Examiner()
_due = threading.Event()
_worker = CoalescingWorker(_work)
