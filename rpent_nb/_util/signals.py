"""Make SIGTERM and SIGHUP end the program as tidily as Ctrl-C does."""

import contextlib
import math
import os
import signal
import sys
import threading
import time
from collections.abc import Callable, Iterator

# A closing terminal sends SIGHUP more than once. A repeat this soon must not cut the clean-up off.
_IGNORE_REPEATS_S = 5.0
_CHECK_SIGNALS_S = 0.2  # The longest that a signal goes unnoticed in `wait_interruptibly`.


@contextlib.contextmanager
def stop_on_signals(exit_status: int | None = None) -> Iterator[None]:
    """Raise `KeyboardInterrupt` in the block on SIGTERM or SIGHUP, and exit once it has cleaned up.

    It leaves alone a signal that is ignored, as SIGHUP is under `nohup`, or that has a handler
    already. So it can be nested. It does nothing off the main thread.

    Args:
        exit_status: The status to exit with. By default, 128 plus the signal's number.

    Raises:
        SystemExit: With that status, however the block ended after the signal.
    """
    numbers = []
    if threading.current_thread() is threading.main_thread():
        numbers = [
            n for n in (signal.SIGTERM, signal.SIGHUP) if signal.getsignal(n) is signal.SIG_DFL
        ]
    process_id = os.getpid()
    received: int | None = None
    ignore_until = 0.0

    def interrupt(number: int, _frame: object) -> None:
        nonlocal received, ignore_until
        if os.getpid() != process_id:  # A forked child has inherited this handler.
            _die_of(number)
        if time.monotonic() >= ignore_until:
            received = received or number
            ignore_until = time.monotonic() + _IGNORE_REPEATS_S
            raise KeyboardInterrupt

    try:
        for number in numbers:
            signal.signal(number, interrupt)
        yield
    finally:
        for number in numbers:
            if signal.getsignal(number) is interrupt:
                signal.signal(number, signal.SIG_DFL)
        if received:
            flush_or_discard_output()
            if _in_ipython():  # It would catch `SystemExit`, and outlive the signal.
                _die_of(received)
            raise SystemExit(exit_status or 128 + received) from None


def wait_interruptibly(wait: Callable[[float], object], timeout: float | None = None) -> bool:
    """Call `wait` with short timeouts until it succeeds. Return False if `timeout` runs out.

    Python handles a signal only while the main thread runs. One that goes to another thread, or
    arrives just before the main thread blocks, would not end a single long wait.

    Args:
        wait: Blocks for at most the given seconds, and is true on success, as `Event.wait` is.
        timeout: The most seconds to wait in all, or None for no limit.
    """
    deadline = time.monotonic() + (math.inf if timeout is None else timeout)
    while not wait(min(_CHECK_SIGNALS_S, max(deadline - time.monotonic(), 0))):
        if time.monotonic() >= deadline:
            return False
    return True


@contextlib.contextmanager
def keeping_handler(number: int) -> Iterator[None]:
    """Put a signal's handler back after the block, in which a library installs its own."""
    handler = signal.getsignal(number)
    try:
        yield
    finally:
        if handler is not None and threading.current_thread() is threading.main_thread():
            signal.signal(number, handler)


def flush_or_discard_output() -> None:
    """Flush stdout and stderr. One that fails, such as a closed terminal, goes to the null device.

    Otherwise Python's own last flush would fail too, and change the exit status to 120.
    """
    for stream in filter(None, (sys.stdout, sys.stderr)):
        try:
            stream.flush()
        except OSError:
            with open(os.devnull, "wb") as null:
                os.dup2(null.fileno(), stream.fileno())


def _in_ipython() -> bool:
    return "IPython" in sys.modules and sys.modules["IPython"].get_ipython() is not None


def _die_of(number: int) -> None:
    signal.signal(number, signal.SIG_DFL)
    signal.raise_signal(number)
