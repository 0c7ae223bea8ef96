"""A run's time, without the waits that are not the planner's."""

import contextlib
import threading
import time
from collections.abc import Iterator

from rpent_nb.env.interface import Env


class PausableClock:
    """Stands still while the simulator loads something, and in any wait that a person causes."""

    def __init__(self, env: Env) -> None:
        self._env = env
        self._lock = threading.Lock()
        self._began = self._now()
        self._frozen: float | None = None

    @property
    def elapsed_s(self) -> float:
        """Seconds since it started."""
        with self._lock:
            return max(self._now() - self._began, 0) if self._frozen is None else self._frozen

    @property
    def is_stopped(self) -> bool:
        """Whether a wait is being left out now."""
        return self._frozen is not None

    def restart(self) -> None:
        """Count from now."""
        self._began = self._now()

    @contextlib.contextmanager
    def stopped(self) -> Iterator[None]:
        """Leave a block's time out."""
        self._frozen = frozen = self.elapsed_s
        try:
            yield
        finally:
            with self._lock:
                self._began, self._frozen = self._now() - frozen, None

    def _now(self) -> float:
        return time.monotonic() - getattr(self._env, "loading_s", 0.0)
