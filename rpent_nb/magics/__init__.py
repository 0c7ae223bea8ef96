"""The IPython magics: `%rpent` runs commands and steps a run, and `%%robo` runs sandboxed code."""

import contextlib
import warnings
from collections import ChainMap
from collections.abc import Iterator
from typing import Any

from IPython.core.error import UsageError as MagicUsageError
from IPython.core.interactiveshell import InteractiveShell
from IPython.core.magic import (
    Magics,
    cell_magic,
    line_magic,
    magics_class,
    needs_local_scope,
    no_var_expand,
)

import rpent_nb
from rpent_nb.cli import commands, run_list
from rpent_nb.cli.parser import discover_flags
from rpent_nb.config.options import TERMINAL_ONLY
from rpent_nb.errors import UsageError
from rpent_nb.magics.completion import complete
from rpent_nb.magics.line import split
from rpent_nb.magics.robo import run_cell
from rpent_nb.magics.steering import Steering, grammar_of
from rpent_nb.record.writer import SWEEP
from rpent_nb.run_list import ListedRun
from rpent_nb.runner.connection_check import check_llm
from rpent_nb.session.code_mode_commands import generate

_KEY_WARNING = "A key typed in a cell is saved with the notebook. Use --api-key-env."
_TERMINAL_WORDS = {"mcp", "lab", *(f"--{name.replace('_', '-')}" for name in TERMINAL_ONLY)}


@contextlib.contextmanager
def _magic_errors() -> Iterator[None]:
    """Report a usage error without a traceback, and keep `--help` from exiting the kernel."""
    try:
        with contextlib.suppress(SystemExit):  # How argparse ends after --help.
            yield
    except UsageError as error:
        raise MagicUsageError(str(error)) from None


@magics_class
class RPentMagics(Magics):
    """The `%rpent` and `%%robo` magics, which `%load_ext rpent_nb` registers."""

    @line_magic
    @needs_local_scope
    @no_var_expand
    def rpent(self, line: str, local_ns: dict[str, Any] | None = None) -> Any:
        """Run an `rpent` command, or step a run. `%rpent --help` lists the commands."""
        assert self.shell
        variables = ChainMap(self.shell.user_ns, local_ns or {})
        with _magic_errors():
            return self._run(line, variables)
        return None

    @cell_magic
    @no_var_expand
    def robo(self, line: str, cell: str) -> None:
        """Run a cell in the sandbox, just as a model's is run. Its flags are under --help."""
        assert self.shell
        with _magic_errors():
            run_cell(Steering(self.shell.user_ns), split(line, self.shell.user_ns), cell)

    def _run(self, line: str, variables: ChainMap[str, Any]) -> Any:
        words = split(line, ChainMap(*reversed(variables.maps)))
        flags = [word.partition("=")[0] for word in words if word.startswith("--")]
        if terminal_only := _TERMINAL_WORDS.intersection([*words[:1], *flags]):
            word = terminal_only.pop()
            raise UsageError(f"{word} is for a terminal. Here, use %rpent start and its panel.")
        discover_flags(words)
        command, keywords = grammar_of(Steering(variables)).parse(words)
        if "api_key" in keywords and keywords["api_key"] in line:  # Typed, not from a variable.
            warnings.warn(_KEY_WARNING, stacklevel=3)
        if command is commands.check and not keywords.get("as_json"):
            return check_llm(**keywords)
        if command is commands.generate:
            return generate(**keywords)
        if command is commands.sweep:
            return rpent_nb.sweep(**keywords)
        if command is commands.runs:
            found = run_list.find(**keywords)
            return found.open() if isinstance(found, ListedRun) else found
        if command is commands.rollouts:
            return rpent_nb.load(keywords.pop("directory")).rollouts(**keywords)
        if command is commands.diagnose and not (keywords["directory"] / SWEEP).is_file():
            return rpent_nb.load(keywords.pop("directory")).diagnose(**keywords)
        value = command(**keywords)
        return None if isinstance(value, int) else value  # Don't display an exit status.


def load(shell: InteractiveShell) -> None:
    """Register the magics and their tab completion with an IPython shell."""
    shell.register_magics(RPentMagics)
    if complete not in shell.Completer.custom_matchers:
        shell.Completer.custom_matchers.append(complete)
