"""Choose a sandbox backend (a "level") that works on this machine."""

import contextlib
import functools
import shutil
import sys
import tempfile
import warnings
from pathlib import Path

from rpent_nb.config.options import Options
from rpent_nb.config.types import SandboxLevel
from rpent_nb.env.robot import Diagnostic
from rpent_nb.errors import SetupError, UsageError
from rpent_nb.sandbox.process import SandboxProcess

NOT_ENFORCED: dict[SandboxLevel, str] = {
    "bubblewrap": "",
    "landlock": "Code can tell that a file outside its workspace exists, and its size and dates.",
    "seatbelt": "Memory is not limited, and code can tell that a file exists, and its size.",
    "none": "Code can read and change your files, the task files and your keys included, reach "
    "the network and start programs.",
}
"""What each level fails to prevent, strongest level first."""

_OFFERED: dict[str, tuple[SandboxLevel, ...]] = {
    "linux": ("bubblewrap", "landlock"),
    "darwin": ("seatbelt",),
}
_PROBE_BYTES = 2**30


@functools.cache
def _fault(level: SandboxLevel, _bwrap: str | None) -> str | None:
    """Start a trial process, and return why the level does not work, or None if it does.

    `_bwrap` is only part of the cache key, because installing bwrap changes the answer.
    """
    with tempfile.TemporaryDirectory(prefix="rpent-") as folder:
        try:
            with contextlib.closing(
                SandboxProcess(level, Path(folder).resolve(), _PROBE_BYTES)
            ) as probe:
                probe.wait_until_ready()
        except (SetupError, OSError) as error:
            return str(error)
    return None


def choose(options: Options) -> SandboxLevel:
    """Return the requested level or, for `auto`, the strongest that works (never `none`).

    Raises:
        UsageError: If this operating system has no such level.
        SetupError: If no acceptable level works on this machine.
    """
    offered = _OFFERED.get(sys.platform, ())
    if options.sandbox == "none":
        return "none"
    if options.sandbox not in ("auto", *offered):
        choices = ", ".join(("auto", *offered, "none"))
        raise UsageError(f"This system has no sandbox {options.sandbox}. Choose from: {choices}.")
    faults = []
    for level in offered:
        if options.sandbox not in ("auto", level):
            continue
        if (fault := _fault(level, shutil.which("bwrap"))) is None:
            return level
        faults.append(f"{level}: {fault}")
    raise SetupError(
        f"Code can't be confined on this machine ({'; '.join(faults) or sys.platform}). On Debian "
        "or Ubuntu, run: sudo apt install bubblewrap libseccomp2. To run it unconfined all the "
        f"same, give --sandbox none. {NOT_ENFORCED['none']}"
    )


def diagnose() -> Diagnostic:
    """Return the sandbox's entry in `rpent doctor`."""
    try:
        level = choose(Options())
    except SetupError as error:
        return Diagnostic("Sandbox", False, str(error))
    return Diagnostic("Sandbox", True, f"{level}. {NOT_ENFORCED[level]}".rstrip(". "))


def announce(level: SandboxLevel) -> None:
    """Warn the user of what a level does not enforce, if anything."""
    if gaps := NOT_ENFORCED[level]:
        warnings.warn(f"The sandbox is {level}. {gaps}", stacklevel=2)
