"""A clock for time limits, which leaves out the waits that are not the planner's doing."""

import contextlib
import threading
import time
import weakref
from collections.abc import Callable, Iterator


class PausableClock:
    """A stopwatch that stands still inside `stopped()`, and while the simulator is loading.

    Args:
        env: The environment, or what stands for it on a shared scene. Its `loading_s` is subtracted
            if it has one. The clock does not keep it alive, as a run's clock outlives the session.
    """

    def __init__(self, env: object) -> None:
        self._env: Callable[[], object]
        try:
            self._env = weakref.ref(env)
        except TypeError:  # Its class has `__slots__`.
            self._env = lambda: env
        self._loading_s = 0.0
        self._lock = threading.Lock()
        self._began = self._now()
        self._frozen: float | None = None
        self._stops = 0

    @property
    def elapsed_s(self) -> float:
        """The seconds counted since the clock started."""
        with self._lock:
            return max(self._now() - self._began, 0) if self._frozen is None else self._frozen

    @property
    def is_stopped(self) -> bool:
        """Whether a `stopped()` block is in progress."""
        return self._frozen is not None

    def restart(self, elapsed_s: float = 0) -> None:
        """Set the count, by default to zero."""
        self._began = self._now() - elapsed_s

    @contextlib.contextmanager
    def stopped(self) -> Iterator[None]:
        """Stop the clock for the duration of a `with` block. Such blocks may overlap."""
        with self._lock:
            self._stops += 1
            if self._frozen is None:
                self._frozen = max(self._now() - self._began, 0)
            frozen = self._frozen
        try:
            yield
        finally:
            with self._lock:
                self._stops -= 1
                if not self._stops:
                    self._began, self._frozen = self._now() - frozen, None

    def _now(self) -> float:
        self._loading_s = getattr(self._env(), "loading_s", self._loading_s)
        return time.monotonic() - self._loading_s
