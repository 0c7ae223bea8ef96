"""`%rpent`: the command line, in a notebook."""

import re
import shlex
import warnings
from typing import Any

from IPython.core.error import UsageError as MagicUsageError
from IPython.core.magic import Magics, line_magic, magics_class
from IPython.display import DisplayHandle

from rpent_nb.cli import commands
from rpent_nb.cli.parser import parse
from rpent_nb.connection import Connection, check_llm
from rpent_nb.errors import UsageError
from rpent_nb.follow import check, follow
from rpent_nb.prompt_bundle import SLOTS
from rpent_nb.result import Result
from rpent_nb.session import Session

SESSION_VARIABLE = "rpent_session"

# IPython expands a magic's line, which turns a prompt's `{{ default }}` into `{ default }`.
_HALVED_SLOT = re.compile(rf"(?<!\{{)\{{ *({'|'.join(SLOTS)}) *\}}", re.IGNORECASE)
_KEY_WARNING = "A key typed in a cell is saved with the notebook. Use --api-key-env."
_NO_TERMINAL = (
    "mcp and --interactive read standard input, which a notebook lacks. To steer a planner here, "
    "use run = session.start(), then run.say(...)."
)


@magics_class
class RPentMagics(Magics):
    """Loaded by `%load_ext rpent_nb`."""

    @line_magic
    def rpent(self, line: str) -> Result | Connection | None:
        """Run an `rpent` command. `%rpent --help` lists them.

        `%rpent run` shows the episode as it goes and returns its result. It leaves the session
        open, in the variable `rpent_session`. `%rpent check` returns what it found.
        """
        try:
            words = shlex.split(_HALVED_SLOT.sub(r"{{ \1 }}", line))
        except ValueError as error:
            raise MagicUsageError(f"{error}.") from None
        try:
            command, keywords = parse(words)
            if "api_key" in keywords:
                warnings.warn(_KEY_WARNING, stacklevel=2)
            if command is commands.mcp or keywords.get("interactive"):
                raise UsageError(_NO_TERMINAL)
            if command is commands.run:
                return self._run(keywords)
            if command is commands.check and not keywords.get("as_json"):
                return check_llm(**keywords)
            command(**keywords)
        except UsageError as error:
            raise MagicUsageError(str(error)) from None
        except SystemExit:  # How argparse ends after --help.
            pass
        return None

    def _run(self, keywords: dict[str, Any]) -> Result:
        assert self.shell
        check(keywords)
        self.shell.user_ns[SESSION_VARIABLE] = session = Session(**keywords)
        view = DisplayHandle()
        view.display(session)
        result = follow(session, lambda _: view.update(session), interval_s=0.3)
        view.update(session)
        return result
