"""The code-mode commands: `play` is a run with other defaults, and `generate` writes a program."""

import os
import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from rpent_nb._util import files
from rpent_nb.config.options import Options
from rpent_nb.errors import PlannerError, UsageError

if TYPE_CHECKING:
    from rpent_nb.record.result import Result

PLAY = {"planner": "codex", "policy_mode": "code", "reasoning_effort": "xhigh"}
"""The defaults of `play`, where they differ from those of `run`."""
_HIGH_EFFORT_PLANNERS = ("codex", "claude_code")
_SERVICE_OPTIONS = ("robot", "primitives", "vla", "vla_endpoint", "no_am", "sam3_endpoint")
_RUNTIME_VARIABLE = "PYRUALEAN_RUNTIME"
_PYRUA_MODEL = "gpt-6-astra"  # PyRUA-Lean's default. Without `--robo-api pyrua`, Codex chooses.


def for_play(keywords: Mapping[str, Any]) -> dict[str, Any]:
    """Return the keywords for `run` that `play` amounts to, with its defaults filled in."""
    given = Options.given(keywords)
    if "replay" in given and "model" not in given:  # The saved run has the settings.
        return given
    defaults = dict(PLAY)
    if "planner" not in given:
        defaults |= _runtime_of_environment()
    planner = given.get("planner", defaults["planner"])
    if planner not in _HIGH_EFFORT_PLANNERS:
        del defaults["reasoning_effort"]
    if given.get("robo_api") == "pyrua":
        if planner == "chat" or (planner == "codex" and not os.getenv("CODEX_MODEL")):
            defaults["model"] = _PYRUA_MODEL
        _warn_of_missing_services(given)
    return defaults | given


def _warn_of_missing_services(given: Mapping[str, Any]) -> None:
    """Say which of the model servers that PyRUA-Lean would start this run goes without."""
    options = Options.build(**{k: v for k, v in given.items() if k in _SERVICE_OPTIONS})
    missing = []
    if options.primitives == "full" and not (options.vla or options.vla_endpoint or options.no_am):
        if options.robot == "libero":
            missing.append("a VLA (--vla-endpoint)")
        elif options.robot == "robocasa":
            missing.append("RLDX-1")
    if options.robot == "libero" and not (options.sam3_endpoint or "perception" in given):
        missing.append("SAM 3 (--sam3-endpoint)")
    if missing:
        lacking = " and ".join(missing)
        warnings.warn(f"No model server is started, so robo goes without {lacking}.", stacklevel=1)


def _runtime_of_environment() -> dict[str, Any]:
    """Return the planner that PyRUA-Lean's variable chooses, as a keyword, if that is set."""
    try:
        return Options.given({"runtime": os.getenv(_RUNTIME_VARIABLE)})
    except UsageError as error:
        raise UsageError(f"{error} ({_RUNTIME_VARIABLE} sets it.)") from None


def generate(**options: Any) -> Path:
    """Ask a model for one whole program, with no feedback, and save it without running it.

    Args:
        **options: The flags of `rpent play`, as keywords, such as `suite` and `task` or `card`,
            `planner` and `model`. If `out` ends in `.py`, the program is copied to that new file.
            Otherwise `out` is the run's directory.

    Returns:
        The path of the program: `policy.py` in the run's directory, or the copy. Run it by giving
        this path as `policy`.

    Raises:
        UsageError: If an option is invalid, or the output file exists already.
        PlannerError: If the request fails, or the reply has no valid program that defines
            `run(robo)`.
    """
    # Imported here, to keep the simulator and Pillow out of `rpent --help`.
    from rpent_nb.record.writer import POLICY
    from rpent_nb.session.progress import check_run_options
    from rpent_nb.session.session import Session
    from rpent_nb.session.task_cards import warn_if_unlike_card

    keywords = for_play(options) | {"policy_mode": "generate"}
    copy_path = None
    if "policy" in keywords:
        raise UsageError("generate writes a policy. To run one, use run --policy.")
    out = Path(os.path.expanduser(keywords.get("output_dir", "")))
    if out.suffix.lower() == ".py":
        if os.path.lexists(out) or not files.can_make(out.absolute().parent):
            raise UsageError(f"Can't write {out}: choose a new file in a place that you can write.")
        copy_path = out.absolute()
        del keywords["output_dir"]
    elif "output_dir" in keywords and (out / POLICY).exists():
        raise UsageError(f"{out / POLICY} exists already. Choose another output directory.")
    check_run_options(keywords)
    with Session(**keywords) as session:
        warn_if_unlike_card(session, options)
        path = _policy_of(session.run())
    if copy_path:
        files.make_parent(copy_path)
        copy_path.write_bytes(path.read_bytes())
    return copy_path or path


def _policy_of(result: "Result") -> Path:
    """Return the path of the program that a run wrote, or raise `PlannerError` if it is invalid."""
    from rpent_nb.export.policy_file import read_policy
    from rpent_nb.record.writer import POLICY, TRANSCRIPT

    if result.planner_error:
        raise PlannerError(result.planner_error)
    if not (path := result.output_dir / POLICY).exists():
        truncation_note = ""
        if result.termination_reason == "max_tokens":
            truncation_note = " It was cut off at the token limit."
        raise PlannerError(
            f"The reply held no whole program that defines run(robo).{truncation_note} "
            f"See {result.output_dir / TRANSCRIPT}."
        )
    try:
        read_policy(path)
    except UsageError as error:
        raise PlannerError(f"The model's program was saved, but {error}") from None
    return path
