"""Tell a user of Windows about WSL, before an import of `fcntl` or `resource` can fail."""

import sys
import warnings
from pathlib import PureWindowsPath

from rpent_nb.errors import SetupError

_MESSAGE = (
    "rpent-nb does not run on Windows itself. Install WSL 2 with `wsl --install`, then install and "
    "run rpent-nb inside it."
)


def announce_on_import() -> None:
    """On Windows, end the `rpent` command with the message, and warn any other importer."""
    if sys.platform == "win32":
        program = PureWindowsPath(sys.argv[0]).stem
        runs_as_module = sys.argv[0] == "-m" and "rpent_nb" in sys.orig_argv
        if runs_as_module or program in ("rpent", "rpent-check-llm", "rpent-memory", "rpent-pyrua"):
            sys.exit(f"rpent: {_MESSAGE}")
        warnings.warn(_MESSAGE, stacklevel=3)


def refuse() -> None:
    """On Windows, raise `SetupError` with the message."""
    if sys.platform == "win32":
        raise SetupError(_MESSAGE)
