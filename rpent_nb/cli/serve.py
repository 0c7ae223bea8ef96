"""`rpent serve`: answer a benchmark's own evaluation client."""

import contextlib
import queue
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

from rpent_nb._util.files import relative_to_cwd
from rpent_nb._util.plugins import load_hook
from rpent_nb._util.sanitize import printable
from rpent_nb.config.spelling import typed_path
from rpent_nb.errors import UsageError, pluralize
from rpent_nb.record.result import Result

if TYPE_CHECKING:
    from rpent_nb.cli.parser import Grammar
    from rpent_nb.record.events import Event
    from rpent_nb.session.session import Session

_NEED_A_PAGE = ("paused", "manual", "break_on")


def add_commands(grammar: "Grammar") -> None:
    """Add `serve` and its subcommands."""
    from rpent_nb.cli.parser import add_options

    hook = load_hook("serve_robodojo")
    group = grammar.add_group("serve", "Be the policy server of a benchmark's own client.")
    parser = grammar.add("robodojo", serve_robodojo, group)
    parser.add_argument(
        "--write-adapter",
        type=typed_path,
        metavar="FOLDER",
        help="Only write the client's deploy.py there, as in RoboDojo/XPolicyLab/policy/rpent.",
    )
    for name, field in hook.ServeSettings.model_fields.items():
        action: dict[str, Any] = {"action": "store_true"} if field.annotation is bool else {}
        default = f" Default: {field.default}." if field.default else ""
        flag = f"--{name.replace('_', '-')}"
        parser.add_argument(flag, help=f"{field.description}{default}", **action)
    parser.add_argument(
        "--break-on",
        action="extend",
        nargs="+",
        metavar="TOOL",
        help="Pause before each call of these tools, or with `error` after one that failed.",
    )
    add_options(parser, hook.run_options())


def serve_robodojo(write_adapter: Path | None = None, **keywords: Any) -> int:
    """Answer RoboDojo's evaluation client, with a run of the planner for each trial."""
    from rpent_nb.cli.dashboard import open_in_browser

    hook = load_hook("serve_robodojo")
    if write_adapter:
        print(f"Wrote {relative_to_cwd(hook.write_adapter(write_adapter))}")
        return 0
    for name in _NEED_A_PAGE:
        if keywords.get(name) and not keywords.get("dashboard"):
            raise UsageError(f"--{name.replace('_', '-')} needs --dashboard, to go on from.")
    updates: queue.SimpleQueue[Result | Event] = queue.SimpleQueue()

    def follow(session: "Session") -> None:
        updates.put(session.result)
        session.subscribe(updates.put)

    was_stopped = False
    with hook.start(on_session=follow, **keywords) as server:
        print(f"Listening at {server.url}", flush=True)
        if keywords.get("dashboard"):
            open_in_browser(server)
        printer = _TrialPrinter(server, updates)
        try:
            while not server.closed:
                with contextlib.suppress(TimeoutError):
                    server.wait(timeout=0.1)
                printer.catch_up()
        except KeyboardInterrupt:
            was_stopped = True
    printer.catch_up()
    print(_tally(server.results))
    if was_stopped:
        return 130
    has_failed = any(result.termination_reason == "error" for result in server.results)
    return 1 if has_failed or len(server.results) < (server.settings.trials or 0) else 0


class _TrialPrinter:
    """Prints a server's trials as `rpent run` prints an episode, and its problems.

    Args:
        server: The `PolicyServer`.
        updates: Each trial's first result, followed by its events.
    """

    def __init__(self, server: Any, updates: "queue.SimpleQueue[Result | Event]") -> None:
        from rpent_nb.cli.progress import TerminalProgress

        self._server, self._updates = server, updates
        self._progress = TerminalProgress(spinner=False)
        self._begun = self._ended = self._problems = 0

    def catch_up(self) -> None:
        """Print all that has happened since the last time."""
        results, problems = list(self._server.results), list(self._server.problems)
        for _ in range(self._updates.qsize()):
            if isinstance(update := self._updates.get(), Result):
                self._end_trials(self._server.results[: self._begun])
                self._begun += 1
                self._progress.begin(update)
                self._progress.show_folder(update.folder)
            else:
                self._progress.show([update])
        self._end_trials(results)
        for problem in problems[self._problems :]:
            print(f"rpent: {printable(problem)}", file=sys.stderr)
        self._problems = len(problems)
        sys.stdout.flush()

    def _end_trials(self, results: list[Result]) -> None:
        for result in results[self._ended :]:
            self._progress.end(result)
            self._ended += 1


def _tally(results: list[Result]) -> str:
    verdicts = [result.environment_success for result in results]
    unknown = f", {verdicts.count(None)} with no verdict" if None in verdicts else ""
    return f"{pluralize(len(results), 'trial')}: {verdicts.count(True)} solved{unknown}."
