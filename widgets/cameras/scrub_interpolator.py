"""Move the cursor smoothly through the steps between two messages from the timeline.

Each message to a kernel makes JupyterLab redraw its status bar, which costs more than a frame
does. So the timeline reports only a few times a second, and says how long each move should take.
"""

import threading
import time

from rpent_nb.widgets._base.background import CoalescingWorker
from rpent_nb.widgets.state.view_model import ViewModel

_TICK_S = 0.04  # The time between two moves of the cursor.
_LONGEST_S = 1.0  # The longest that reaching a position may take.


class ScrubInterpolator:
    """Moves the cursor towards a position over time. It stops if anything else moves the cursor."""

    def __init__(self, view_model: ViewModel) -> None:
        self._view_model = view_model
        self._worker = CoalescingWorker(self._tick, _TICK_S)
        self._lock = threading.Lock()
        self._position: int | None = None
        self._motion = (0, 0, 0.0, 0.0)  # Start position, end position, start time, and seconds.

    def move_to(self, position: int, seconds: float) -> None:
        """Move the cursor to a position in `seconds`, or at once if something else has moved it."""
        with self._lock:
            if (
                seconds <= 0
                or self._position is None
                or self._position != self._view_model.wanted.position
            ):
                self._set_position(position)
            assert self._position is not None
            self._motion = self._position, position, time.monotonic(), min(seconds, _LONGEST_S)
        self._worker.wake()

    def _tick(self) -> None:
        with self._lock:
            start, end, began, seconds = self._motion
            if self._position != end and self._position == self._view_model.wanted.position:
                fraction = min((time.monotonic() + _TICK_S - began) / seconds, 1)
                self._set_position(round(start + (end - start) * fraction))
                self._worker.wake()

    def _set_position(self, position: int) -> None:
        self._position = position
        self._view_model.move_cursor(position=position, n=None)
