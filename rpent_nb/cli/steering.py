"""`--interactive`: what a person types in the terminal goes to the running planner."""

import asyncio
import contextlib
import os
import re
import select
import sys
from collections.abc import Callable

from rpent_nb.errors import UsageError
from rpent_nb.session.run import Run

_INTERVAL_S = 0.1
_HELP = "Type a line to steer the planner. /stop or Ctrl-C ends the run."


def _handle_line(run: Run, line: str) -> None:
    """Act on a typed line: a slash command, or a message for the planner."""
    line = re.sub(r"(?i)^\s*/interrupt\s+(?=\S)", "", line)  # RPent's way to jump its queue.
    word = line.strip().lower()
    if word in ("/stop", "/quit", "/exit", "/q"):
        run.stop()
    elif word.startswith("/") and word[1:].isalpha():  # A mistyped command must not be sent.
        print(_HELP)
    elif word:
        try:
            run.say(line)
        except UsageError as error:
            print(error)


async def _prompt(run: Run, show: Callable[[], None]) -> None:
    """Read lines at an interactive prompt until the run ends."""
    from prompt_toolkit import PromptSession
    from prompt_toolkit.patch_stdout import patch_stdout

    prompt = PromptSession[str]("> ")

    async def watch() -> None:
        while True:
            await asyncio.sleep(_INTERVAL_S)
            show()
            if run.done and prompt.app.is_running and not prompt.app.is_done:
                prompt.app.erase_when_done = True
                prompt.app.exit(exception=EOFError)

    with patch_stdout(raw=True):  # Progress is printed above the line that is being typed.
        watcher = asyncio.ensure_future(watch())
        try:
            while not run.done:
                _handle_line(run, await prompt.prompt_async())
        except KeyboardInterrupt:
            run.stop()
        finally:
            watcher.cancel()


def _read_pipe(run: Run, show: Callable[[], None]) -> None:
    """Read lines from redirected input until it or the run ends."""
    partial_line = b""
    is_open = True
    while is_open and not run.done:
        if select.select([sys.stdin], [], [], _INTERVAL_S)[0]:
            chunk = os.read(sys.stdin.fileno(), 2**16)
            is_open = bool(chunk)
            *lines, partial_line = (partial_line + (chunk or b"\n")).split(b"\n")
            for line in lines:
                _handle_line(run, line.decode("utf-8-sig", "replace"))
        show()


def steer(run: Run, show: Callable[[], None]) -> None:
    """Pass typed lines to the run until the run or the input ends.

    Args:
        run: The run to send messages to.
        show: Called regularly, to print the run's progress.
    """
    print(_HELP, flush=True)
    if sys.stdin is None:
        return
    if sys.stdin.isatty() and sys.stdout.isatty():
        with contextlib.suppress(EOFError):
            asyncio.run(_prompt(run, show))
    else:
        _read_pipe(run, show)
