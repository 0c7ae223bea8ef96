"""RPent's and PyRUA-Lean's options that have no meaning here. They are accepted, with a notice.

They are no part of `Options`, so nothing records them, and they never reach a sweep's workers.
"""

import warnings
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from rpent_nb.config.spelling import as_flag


@dataclass(frozen=True)
class IgnoredOptions:
    """Some options that are ignored for the same reason.

    Attributes:
        reason: What the notice says after the flags.
        names: The options whose flags take a value.
        switches: Those whose flags take none.
    """

    reason: str
    names: tuple[str, ...] = ()
    switches: tuple[str, ...] = ()


IGNORED_GROUPS = (
    IgnoredOptions(
        "no VLA server is started here. Give a running one as --vla-endpoint.",
        ("vla_model_path", "vla_cuda_device", "am_checkpoint", "am_cuda_device"),
    ),
    IgnoredOptions(
        "no SAM 3 server is started here. Give a running one as --sam3-endpoint.",
        ("sam3_cuda_device",),
    ),
    IgnoredOptions(
        "the action model is the VLA at --vla-endpoint, if any. A world-action model won't work.",
        ("am_backend", "vla_backend"),
    ),
    IgnoredOptions(
        "world-action models are neither started nor used here.",
        (
            "wam_backend",
            "wam_endpoint",
            "wam_checkpoint",
            "wam_python",
            "wam_root",
            "wam_cuda_device",
            "wam_config",
            "wam_dataset_stats",
            "wam_text_embeddings",
            "cosmos_dataset_stats",
            "cosmos_text_embeddings",
            "fast_wam_config",
            "fast_wam_dataset_stats",
        ),
        (
            "wam_predict_future",
            "wam_cached_instructions_only",
            "cosmos_predict_future",
            "cosmos_cached_instructions_only",
        ),
    ),
    IgnoredOptions("the dashboard is only in English.", ("dashboard_language",)),
    IgnoredOptions(
        "only `rpent run` and `rpent play` have a terminal to type in. There, it means -i.",
        switches=("tui",),
    ),
    IgnoredOptions("Codex has no shell here, so there is none to confine.", ("codex_sandbox",)),
    IgnoredOptions("no checkout of RPent, or Python for it, is needed.", ("rpent_root", "python")),
    IgnoredOptions(
        "the run that `rpent generate` saved holds its own tokens and cost.", ("generation",)
    ),
)
"""Every ignored option, by the reason for which it is ignored."""
IGNORED: Mapping[str, IgnoredOptions] = {
    name: group for group in IGNORED_GROUPS for name in (*group.names, *group.switches)
}
"""Each ignored option's group, by the option's name. A plug-in's option of that name wins."""

_announced: set[str] = set()


def announce(names: Iterable[str]) -> None:
    """Warn that some options are ignored, in one line for each reason."""
    flags: dict[str, list[str]] = {}
    for name in names:
        flags.setdefault(IGNORED[name].reason, []).append(as_flag(name))
    for reason, ignored in flags.items():
        warnings.warn(f"Ignoring {', '.join(ignored)}: {reason}", stacklevel=1)


def announce_once(names: Iterable[str]) -> None:
    """Call `announce` for the options that are new to this process. Keywords are read often."""
    new = [name for name in names if name not in _announced]
    _announced.update(new)
    announce(new)
