"""RPent's and PyRUA-Lean's options that have no meaning here. They are accepted, with a notice.

They are no part of `Options`, so nothing records them, and they never reach a sweep's workers.
"""

import os
import warnings
from collections.abc import Container, Iterable
from dataclasses import dataclass
from fnmatch import fnmatchcase

from rpent_nb.config.spelling import as_flag


@dataclass(frozen=True)
class IgnoredOptions:
    """Some options that are ignored for the same reason.

    Attributes:
        reason: What the notice says after the flags.
        names: The options. A `*` stands for any ending.
    """

    reason: str
    names: tuple[str, ...]


_NO_VLA_SERVER = "no VLA server is started here. On LIBERO, give a running one as --vla-endpoint."
_NO_SAM3_SERVER = "no SAM 3 server is started here. Give a running one as --sam3-endpoint."

IGNORED = (
    IgnoredOptions(
        _NO_VLA_SERVER,
        (
            *("am_checkpoint", "am_python", "am_root", "am_cuda_device"),
            *("vla_model_path", "vla_repo_id", "vla_cuda_device", "pi05_*"),
        ),
    ),
    IgnoredOptions(_NO_SAM3_SERVER, ("sam3_cuda_device",)),
    IgnoredOptions(
        "the action model is the VLA at --vla-endpoint, if any. A world-action model won't work.",
        ("am_backend", "vla_backend"),
    ),
    IgnoredOptions(
        "world-action models are neither started nor used here.",
        ("wam_*", "cosmos_*", "cosmos3_*", "fast_wam_*", "predict_future"),
    ),
    IgnoredOptions(
        "no other MCP server is started or called here. Add tools with --tools.", ("mcp_config",)
    ),
    IgnoredOptions("the dashboard is only in English.", ("dashboard_language",)),
    IgnoredOptions(
        "only `rpent run` and `rpent play` have a terminal to type in. There, it means -i.",
        ("tui",),
    ),
    IgnoredOptions(
        "Codex has a shell only in code mode, where it is always confined.", ("codex_sandbox",)
    ),
    IgnoredOptions("no checkout of RPent, or Python for it, is needed.", ("rpent_root", "python")),
    IgnoredOptions(
        "the run that `rpent generate` saved holds its own tokens and cost.", ("generation",)
    ),
)
"""Every ignored option. A plug-in may declare one of these names, and then has it."""

# RPent starts a server from each of these. A run without that model should not come as a surprise,
# unless the line has one of the options that say which model it wants.
_CHECKPOINT_VARIABLES = {
    "PI05_CHECKPOINT_PATH": (_NO_VLA_SERVER, ("vla_endpoint", "vla", "no_am")),
    "SAM3_CHECKPOINT_PATH": (_NO_SAM3_SERVER, ("sam3_endpoint", "perception")),
}

_announced: set[str] = set()


def reason_to_ignore(name: str) -> str | None:
    """Return why an option has no meaning here, or None if it is not among the `IGNORED`."""
    matching = (g for g in IGNORED if any(fnmatchcase(name, pattern) for pattern in g.names))
    return next((group.reason for group in matching), None)


def unused_checkpoints(given: Container[str]) -> list[str]:
    """Return RPent's checkpoint variables that are set, if the `given` options lack that model."""
    return [
        variable
        for variable, (_, options) in _CHECKPOINT_VARIABLES.items()
        if os.environ.get(variable) and not any(option in given for option in options)
    ]


def announce(names: Iterable[str], variables: Iterable[str] = ()) -> None:
    """Warn that options and `unused_checkpoints` are ignored, in one line for each reason."""
    flags: dict[str | None, list[str]] = {}
    for name in names:
        flags.setdefault(reason_to_ignore(name), []).append(as_flag(name))
    for variable in variables:
        flags.setdefault(_CHECKPOINT_VARIABLES[variable][0], []).append(f"${variable}")
    for reason, ignored in flags.items():
        warnings.warn(f"Ignoring {', '.join(ignored)}: {reason}", stacklevel=1)


def announce_once(names: Iterable[str]) -> None:
    """Call `announce` for the options that are new to this process. Keywords are read often."""
    new = [name for name in names if name not in _announced]
    _announced.update(new)
    announce(new)
