"""Live progress in a terminal."""

from __future__ import annotations

import contextlib
import sys
import textwrap
from pathlib import Path
from typing import TYPE_CHECKING, Self

from rich.console import Console
from rich.text import Text

from rpent_nb._util.files import relative_to_cwd
from rpent_nb._util.sanitize import printable
from rpent_nb.env import loading
from rpent_nb.errors import StorageError
from rpent_nb.record.result import PRIVILEGED_PLAN

if TYPE_CHECKING:
    from rpent_nb.record.events import Event
    from rpent_nb.record.result import Result

_BLOCK_END_LINES = 12  # Long code or output is cut to this many lines at each end.
_BLOCK_WIDTH_CHARS = 200  # Each of its lines is cut to this length.


class TerminalProgress:
    """A context manager that prints a line for each call and each reply, above a spinner.

    Args:
        spinner: Whether the spinner stays once the scene has loaded.
    """

    def __init__(self, *, spinner: bool = True) -> None:
        self._spinner = spinner
        self._console = Console(highlight=False, soft_wrap=True)
        self._status = self._console.status(loading.LOADING)
        self._reports = contextlib.ExitStack()
        self._folder: Path | None = None  # The latest that was named, until `end` names it again.

    def __enter__(self) -> Self:
        if self._console.is_terminal:
            self._status.start()
            self._reports.enter_context(loading.reported_to(self._status.update))
        return self

    def __exit__(self, _kind: object, error: BaseException | None, _traceback: object) -> None:
        self._reports.close()
        self._status.stop()
        if self._folder and not isinstance(error, StorageError):  # That one names it itself.
            with contextlib.suppress(OSError):  # The terminal may be what has gone.
                self._print_saved(self._folder)

    def begin(self, result: Result) -> None:
        """Print the episode's name and its instruction."""
        self._reports.close()
        self._print((result.episode, "bold"), (result.instruction, ""))
        self._status.update("The planner is at work (Ctrl-C stops it)")
        if not self._spinner:
            self._status.stop()

    def show_folder(self, folder: Path | None) -> None:
        """Print where the episode is being saved, if it is and that has not been said."""
        if folder and folder != self._folder:
            self._folder = folder
            self._print((f"Saving in {relative_to_cwd(folder)}", "dim"))

    def show(self, events: list[Event]) -> None:
        """Print the calls, cells and model replies among a batch of events."""
        from rpent_nb.record.events import CallEnded, CellBegan, TurnReported

        for event in events:
            if isinstance(event, CellBegan):
                self._print((f"{event.n}.", "dim"), (event.call.tool, "cyan"))
                self._print_block(event.call.arguments["code"], "cyan")
            elif isinstance(event, CallEnded) and event.call.is_cell:
                result = event.call.result
                self._print_block(result.text, "red" if result.error else "dim")
            elif isinstance(event, CallEnded):
                call = event.call
                style = "red" if call.result.error else "dim"
                self._print((f"{event.n}.", "dim"), (call.code, "cyan"), (call.outcome, style))
            elif isinstance(event, TurnReported):
                for text, style in ((event.reasoning, "dim italic"), (event.text, "italic")):
                    if text.strip():
                        self._print((textwrap.shorten(text, 400), style))

    def end(self, result: Result) -> None:
        """Print the outcome."""
        self._status.stop()
        style = {True: "bold green", False: "bold red", None: "bold"}[result.environment_success]
        # `capitalize` would lower the rest, which may hold a set-up function's name.
        verdict = result.verdict[0].upper() + result.verdict[1:]
        self._print((verdict + ".", style), (result.effort + ".", ""))
        if result.privileged_plan:
            self._print((f"Flash followed a {PRIVILEGED_PLAN}.", ""))
        if result.finish_summary and not result.environment_success:
            self._print((result.finish_summary, ""))
        if result.folder:
            self._print_saved(result.folder)
        else:
            self._print(("Nothing happened in this episode, so it has no folder.", ""))
        self._folder = None
        if result.planner_error:
            print(f"rpent: {printable(result.planner_error)}", file=sys.stderr)

    def _print_saved(self, folder: Path) -> None:
        self._print((f"Saved in {relative_to_cwd(folder)}", ""))

    def _print_block(self, text: str, style: str) -> None:
        lines = text.strip("\n").expandtabs(4).split("\n")
        if len(lines) > 2 * _BLOCK_END_LINES:
            lines[_BLOCK_END_LINES:-_BLOCK_END_LINES] = ["..."]
        for line in lines:
            indent = " " * (len(line) - len(line.lstrip()))
            self._console.print(Text(f"   | {indent}{printable(line)}"[:_BLOCK_WIDTH_CHARS], style))

    def _print(self, *pieces: tuple[str, str]) -> None:
        styled = (Text(printable(text), style) for text, style in pieces if text)
        self._console.print(Text(" ").join(styled))
