"""The commands that only a notebook has. A docstring here is the command's help."""

import argparse
from collections.abc import MutableMapping, Sequence
from typing import Any

from IPython.display import DisplayHandle

from rpent_nb.cli.parser import Grammar, add_common_commands, add_options
from rpent_nb.config.options import CATALOG, TERMINAL_ONLY, Options
from rpent_nb.config.spelling import typed_path
from rpent_nb.errors import UsageError, unknown_name_message
from rpent_nb.record.result import Result
from rpent_nb.record.writer import SWEEP
from rpent_nb.session.attachment import names_server
from rpent_nb.session.code_mode_commands import PLAY, for_play
from rpent_nb.session.progress import check_run_options, open_for_run, run_with_progress
from rpent_nb.session.run import Run
from rpent_nb.session.saved_run import SavedRun, load
from rpent_nb.session.session import Session
from rpent_nb.sweeps.results import Sweep, load_sweep
from rpent_nb.tools.result import ToolResult

SESSION_VARIABLE = "rpent_session"


class Steering:
    """The notebook-only commands of `%rpent`, which act on a session held in a variable.

    Args:
        variables: The notebook's namespace. A new session is stored in it as `rpent_session`.
    """

    def __init__(self, variables: MutableMapping[str, Any]) -> None:
        self._variables = variables

    @property
    def sessions(self) -> dict[str, Session]:
        """The notebook's sessions by variable name, except names that begin with an underscore."""
        named = (item for item in self._variables.items() if not item[0].startswith("_"))
        return {name: value for name, value in named if issubclass(type(value), Session)}

    def run(self, session: str | None = None, **keywords: Any) -> Result:
        """Run a planner under a live panel, and return the result. --suite opens a new session."""
        chosen, options = self._prepare(session, keywords)
        view = DisplayHandle()
        view.display(chosen)
        result = run_with_progress(chosen, lambda _: None, interval_s=0.2, options=options)
        view.update(chosen)  # Refresh the static picture that a saved notebook keeps.
        return result

    def play(self, session: str | None = None, **keywords: Any) -> Result:
        """Run a planner in code mode: the model writes Python against `robo`."""
        given = (
            {}
            if self._opens_new_session(session, keywords)
            else self.session(session).given_options
        )
        # Keep the session's planner, so that its key is not sent to the default planner of `play`.
        kept = {name: given[name] for name in PLAY if given.get(name, "tools") != "tools"}
        return self.run(session, **for_play(kept | Options.given(keywords)))

    def start(
        self,
        session: str | None = None,
        paused: bool = False,
        break_on: Sequence[str] | None = None,
        say: str | None = None,
        **keywords: Any,
    ) -> Run:
        """As `run`, but return the run at once, so that its panel can steer it."""
        chosen, options = self._prepare(session, keywords)
        return chosen.start(paused=paused, break_on=break_on, say=say, **options)

    def step(self, n: int = 1, session: str | None = None) -> ToolResult:
        """Let the planner make its next call, or several, and return the last result."""
        if n < 1:
            raise UsageError(f"Can't step {n} times: give 1 or more.")
        run = self._latest_run(session)
        result = run.step()
        for _ in range(n - 1):
            result = run.step() if run.next() else result
        return result

    def say(self, text: str, session: str | None = None) -> None:
        """Tell the planner something. It hears before its next turn."""
        self._latest_run(session).say(text)

    def reject(self, text: str = "", session: str | None = None) -> ToolResult:
        """Refuse the pending call, with a reason if you like."""
        return self._latest_run(session).reject(text)

    def pause(self, session: str | None = None) -> None:
        """Hold the planner's next call."""
        self._latest_run(session).pause()

    def resume(self, session: str | None = None) -> None:
        """Let the planner go on, in the background."""
        self._latest_run(session).resume()

    def stop(self, session: str | None = None) -> Result:
        """End the run, and return its result."""
        return self._latest_run(session).stop()

    def rewind(self, n: int, session: str | None = None) -> None:
        """Return to the state after the first N calls, on a new branch."""
        self.session(session).rewind(n)

    def show(
        self, what: str | None = None, session: str | None = None
    ) -> Session | SavedRun | Sweep:
        """Show the panel of the session or of a run directory, or a sweep's grid."""
        if what is None or what in self.sessions:
            return self.session(what or session)
        directory = typed_path(what)
        return load_sweep(directory) if (directory / SWEEP).is_file() else load(directory)

    def session(self, name: str | None) -> Session:
        """Return the session in the variable `name`, or else `rpent_session` or the only one.

        Raises:
            UsageError: If there is no such session, or several and none is named.
        """
        sessions = self.sessions
        if name is None and SESSION_VARIABLE in sessions:
            return sessions[SESSION_VARIABLE]
        if name is None and len(set(sessions.values())) == 1:
            return sessions.popitem()[1]
        if name is None and not sessions:
            raise UsageError("There is no session yet. Open one with %rpent start --suite NAME.")
        if name is None:
            raise UsageError(
                f"Say which session, with --session and one of: {', '.join(sessions)}."
            )
        if name not in sessions:
            raise UsageError(unknown_name_message("session", name, sessions))
        return sessions[name]

    def _latest_run(self, name: str | None) -> Run:
        if run := self.session(name).latest_run:
            return run
        raise UsageError("This episode has no run. Begin one with %rpent start --paused.")

    def _opens_new_session(self, name: str | None, keywords: dict[str, Any]) -> bool:
        """Return whether a command opens a new session instead of using an existing one."""
        names_episode = bool(keywords.keys() & {"suite", "bddl"}) or names_server(keywords)
        return name is None and (names_episode or not self.sessions)

    def _prepare(
        self, name: str | None, keywords: dict[str, Any]
    ) -> tuple[Session, dict[str, Any]]:
        """Open or reset a session as the keywords ask. Return it, and the run's options."""
        if self._opens_new_session(name, keywords):
            self._variables[SESSION_VARIABLE] = session = open_for_run(keywords)
            return session, {}
        session = self.session(name)
        names: list[str] = ["suite", "task", "seed", "bddl", "robot_model"]
        names += ["perturb", "setup", "instruction", "instructions"]
        if episode := {key: keywords.pop(key) for key in names if key in keywords}:
            given = session.given_options.for_episode(episode, session.result.suite)
            check_run_options(given.with_overrides(keywords))
            session.reset(**episode)
        return session, keywords


def add_session_flag(parser: argparse.ArgumentParser) -> None:
    """Add `--session`, which names the variable of the session to act on."""
    default = f"{SESSION_VARIABLE}, or else the only one"
    parser.add_argument("--session", help=f"The session's variable. Default: {default}.")


def grammar_of(steering: Steering) -> Grammar:
    """Build the grammar of `%rpent`: the commands of `steering`, and those shared with the CLI."""
    grammar = Grammar("%rpent")
    names = ("run", "play", "start", "step", "say", "reject", "pause", "resume", "stop", "rewind")
    parsers = {name: grammar.add(name, getattr(steering, name)) for name in (*names, "show")}
    for parser in parsers.values():
        add_session_flag(parser)
    start = parsers["start"]
    start.add_argument("--paused", action="store_true", help="Hold each call.")
    start.add_argument(
        "--break-on",
        action="extend",
        nargs="+",
        metavar="TOOL",
        help="Pause before it, or after an `error`.",
    )
    start.add_argument("--say", metavar="TEXT", help="Words to hear before the first turn.")
    options = [name for name in CATALOG if name not in TERMINAL_ONLY]
    for name, defaults in (("run", None), ("play", PLAY), ("start", None)):
        add_options(parsers[name], options, defaults)
    parsers["step"].add_argument(
        "n", nargs="?", type=int, default=1, metavar="N", help="Default: 1."
    )
    parsers["say"].add_argument("text", help="The rest of the line.")
    parsers["reject"].add_argument("text", nargs="?", help="The rest of the line.")
    parsers["rewind"].add_argument("n", type=int, metavar="N", help="0 is the start.")
    parsers["show"].add_argument("what", nargs="?", help="A directory, or a session's variable.")
    add_common_commands(grammar)
    return grammar
