"""`play` and `generate`: a run with other defaults, and the single shot."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from rpent_nb.config.options import Options
from rpent_nb.errors import PlannerError, UsageError
from rpent_nb.record.writer import POLICY, TRANSCRIPT

if TYPE_CHECKING:
    from rpent_nb.record.result import Result

PLAY = {"planner": "codex", "policy_mode": "code", "reasoning_effort": "xhigh"}
"""The defaults that differ from those of `run`."""
_REASONING = ("codex", "claude_code")


def for_play(keywords: Mapping[str, Any]) -> dict[str, Any]:
    """The keywords of `play`, as those of `run`."""
    given = Options.given(keywords)
    if "replay" in given and "model" not in given:  # The saved run has the settings.
        return given
    defaults = dict(PLAY)
    if given.get("planner", PLAY["planner"]) not in _REASONING:
        del defaults["reasoning_effort"]
    return defaults | given


def generate(**options: Any) -> Path:
    """Ask a model for one whole program, and return the path of its `policy.py`. It is not run.

    Raises `PlannerError` if no valid program comes.

    Args:
        **options: The flags of `rpent play`. If `out` ends in `.py`, the program is copied there.
    """
    from rpent_nb.session.progress import check_run_options
    from rpent_nb.session.session import Session

    keywords, copy = for_play(options) | {"policy_mode": "generate"}, None
    if "policy" in keywords:
        raise UsageError("generate writes a policy. To run one, use run --policy.")
    if (out := Path(os.path.expanduser(keywords.get("output_dir", "")))).suffix.lower() == ".py":
        if out.exists() or not out.parent.is_dir():
            raise UsageError(f"Can't write {out}: choose a new file in a folder that exists.")
        copy = out.absolute()
        del keywords["output_dir"]
    elif "output_dir" in keywords and (out / POLICY).exists():
        raise UsageError(f"{out / POLICY} exists already. Choose another output directory.")
    check_run_options(keywords)
    with Session(**keywords) as session:
        path = _policy_of(session.run())
    if copy:
        copy.write_bytes(path.read_bytes())
    return copy or path


def _policy_of(result: "Result") -> Path:
    from rpent_nb.export.policy_file import read_policy

    if result.planner_error:
        raise PlannerError(result.planner_error)
    if not (path := result.output_dir / POLICY).exists():
        cut = " It was cut off at the token limit." * (result.termination_reason == "max_tokens")
        raise PlannerError(
            f"The reply held no whole program that defines run(robo).{cut} "
            f"See {result.output_dir / TRANSCRIPT}."
        )
    try:
        read_policy(path)
    except UsageError as error:
        raise PlannerError(f"The model's program was saved, but {error}") from None
    return path
