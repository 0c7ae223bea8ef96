"""Move the cursor through the steps between two messages from the timeline.

Each message to a kernel makes JupyterLab redraw its status, which costs more than a frame does. So
the timeline reports only a few times a second, and says how long the way there should take.
"""

import threading
import time

from rpent_nb.widgets._base.background import CoalescingWorker
from rpent_nb.widgets.state.view_model import ViewModel

_TICK_S = 0.04
_LONGEST_S = 1.0


class ScrubInterpolator:
    """It gives way as soon as anything else moves the cursor."""

    def __init__(self, viewer: ViewModel) -> None:
        self._viewer, self._chore = viewer, CoalescingWorker(self._tick, _TICK_S)
        self._lock = threading.Lock()
        self._at: int | None = None
        self._way = (0, 0, 0.0, 0.0)

    def to(self, position: int, seconds: float) -> None:
        """Arrive at a position in so long. From anywhere but its own last place, it jumps."""
        with self._lock:
            if seconds <= 0 or self._at is None or self._at != self._viewer.wanted.position:
                self._go(position)
            assert self._at is not None
            self._way = self._at, position, time.monotonic(), min(seconds, _LONGEST_S)
        self._chore.wake()

    def _tick(self) -> None:
        with self._lock:
            start, end, began, seconds = self._way
            if self._at != end and self._at == self._viewer.wanted.position:
                done = min((time.monotonic() + _TICK_S - began) / seconds, 1)
                self._go(round(start + (end - start) * done))
                self._chore.wake()

    def _go(self, position: int) -> None:
        self._at = position
        self._viewer.look(position=position, n=None)
