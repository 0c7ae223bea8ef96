"""`--interactive`: what a person types in the terminal goes to the running planner."""

import asyncio
import contextlib
import os
import select
import sys
from collections.abc import Callable

from rpent_nb.errors import UsageError
from rpent_nb.session.run import Run

_INTERVAL_S = 0.1
_HELP = "Type a line to steer the planner. /stop or Ctrl-C ends the run."


def _obey(run: Run, line: str) -> None:
    word = line.strip().lower()
    if word in ("/stop", "/quit", "/exit"):
        run.stop()
    elif word.startswith("/") and word[1:].isalpha():  # A mistyped command must not be sent.
        print(_HELP)
    elif word:
        try:
            run.say(line)
        except UsageError as error:
            print(error)


async def _prompt(run: Run, show: Callable[[], None]) -> None:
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
                _obey(run, await prompt.prompt_async())
        except KeyboardInterrupt:
            run.stop()
        finally:
            watcher.cancel()


def _read_pipe(run: Run, show: Callable[[], None]) -> None:
    rest, more = b"", True
    while more and not run.done:
        if select.select([sys.stdin], [], [], _INTERVAL_S)[0]:
            chunk = os.read(sys.stdin.fileno(), 2**16)
            more = bool(chunk)
            *lines, rest = (rest + (chunk or b"\n")).split(b"\n")
            for line in lines:
                _obey(run, line.decode("utf-8-sig", "replace"))
        show()


def steer(run: Run, show: Callable[[], None]) -> None:
    """Pass typed lines to the run until it ends or the input does, and keep calling `show`."""
    print(_HELP, flush=True)
    if sys.stdin is None:
        return
    if sys.stdin.isatty() and sys.stdout.isatty():
        with contextlib.suppress(EOFError):
            asyncio.run(_prompt(run, show))
    else:
        _read_pipe(run, show)
