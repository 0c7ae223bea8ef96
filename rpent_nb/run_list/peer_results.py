"""Read the results that PyRUA-Lean and RPent save, as the fields of `EpisodeMetrics`."""

import json
from pathlib import Path
from typing import Any

from pydantic import AliasChoices, BaseModel, Field, NonNegativeInt

from rpent_nb._util import files
from rpent_nb._util.sanitize import printable
from rpent_nb.errors import UsageError

RPENT_TRANSCRIPT = "transcript_*.json"
"""The pattern of the file that RPent writes when a run ends."""

_RPENT_STATES = "states.json"
_MAX_BYTES = 2**28
_PYRUA_SCHEMA = "pyrualean-episode-"
_PYRUA_LISTS = ("metrics", "runs", "episodes")  # The keys under which a file may list episodes.
_TOKENS = ("input", "cached_input", "output", "reasoning_output", "total")


def read_pyrua(path: Path) -> list[Any]:
    """Read PyRUA-Lean's `result.json`, or one or more episodes' metrics as it writes them.

    Returns:
        Each episode's fields, not yet validated.

    Raises:
        UsageError: If the file can't be read, or is not JSON.
    """
    name = printable(files.relative_to_cwd(path))
    try:
        content = json.loads(files.read_text(path, _MAX_BYTES, name))
    except (ValueError, RecursionError) as error:
        raise UsageError(f"{name} is not valid JSON: {error}.") from error
    if isinstance(content, dict):
        lists = (content[key] for key in _PYRUA_LISTS if content.get(key))
        content = [content] if "task" in content else next(lists, content)
    return [_pyrua_fields(item) for item in (content if isinstance(content, list) else [content])]


def is_pyrua_result(path: Path) -> bool:
    """Return whether a file, which may be damaged, names the format of PyRUA-Lean's results."""
    try:
        return f'"{_PYRUA_SCHEMA}' in files.read_text(path, _MAX_BYTES)
    except UsageError:
        return False


def _pyrua_fields(item: Any) -> Any:
    """Convert PyRUA-Lean's result. Anything else, such as its metrics, is unchanged."""
    if not (isinstance(item, dict) and str(item.get("schema")).startswith(_PYRUA_SCHEMA)):
        return item
    usage = item["generation"] if isinstance(item.get("generation"), dict) else {}
    arm, task = item.get("arm"), item.get("task")
    if isinstance(task, float):  # A spreadsheet or pandas writes 8 as 8.0.
        task = f"{task:g}"
    return item | {
        "system": f"pyrualean:{arm}" if arm else "pyrualean",
        "task": f"{item.get('suite')}:{task}",
        "environment_success": item.get("environment_success") or False,
        "turns": item.get("tool_turns") if arm else usage.get("turns"),
        "wall_time_s": item.get("policy_wall_s"),
        **{f"{kind}_tokens": usage.get(f"{kind}_tokens") for kind in _TOKENS},
    }


class _RpentUsage(BaseModel):
    turns_used: NonNegativeInt | None = None
    tool_calls: NonNegativeInt | None = None
    total_input_tokens: NonNegativeInt | None = None
    total_output_tokens: NonNegativeInt | None = None
    total_reasoning_output_tokens: NonNegativeInt | None = None
    total_cached_input_tokens: NonNegativeInt | None = Field(
        default=None,
        validation_alias=AliasChoices("total_cached_input_tokens", "cache_read_tokens"),
    )
    # Only Claude Code has these two, and its input tokens leave them out.
    total_cache_read_input_tokens: NonNegativeInt | None = None
    total_cache_creation_input_tokens: NonNegativeInt | None = None


class _RpentTranscript(BaseModel):
    """LIBERO's has a `suite` and a `task`, and RoboCasa's a `split` and a `task_name`."""

    env: str | None = None
    suite: str | None = None
    task: int | str | None = None
    split: str | None = None
    task_name: str | None = None
    seed: int
    elapsed_s: float | None = None
    finish: dict[str, Any] | None = None
    stats: _RpentUsage


class _RpentStep(BaseModel):
    terminated: bool | None = None
    command: dict[str, Any] | None = None


class _RpentStates(BaseModel):
    steps: list[_RpentStep]


def read_rpent(path: Path) -> dict[str, Any]:
    """Read one of RPent's transcripts, with the simulator's verdict from the `states.json` by it.

    Returns:
        The episode's fields, not yet validated. RPent records no count of simulator steps.

    Raises:
        UsageError: If either file is damaged.
    """
    run = files.read_model(_RpentTranscript, path, _MAX_BYTES, None, "no transcript of RPent")
    usage, states = run.stats, path.with_name(_RPENT_STATES)
    is_kitchen = run.split is not None and run.suite is None
    fields: dict[str, Any] = {
        "system": "rpent",
        "backend": run.env or ("robocasa" if is_kitchen else "libero"),
        "task": f"{run.split}:{run.task_name}" if is_kitchen else f"{run.suite}:{run.task}",
        "seed": run.seed,
        "status": (run.finish or {}).get("status", "no_finish"),
        "calls": usage.tool_calls,
        "turns": usage.turns_used,
        "wall_time_s": run.elapsed_s,
        **_rpent_tokens(usage),
    }
    # Runs that shared a folder have overwritten each other's states.
    if not states.exists() or len(list(path.parent.glob(RPENT_TRANSCRIPT))) > 1:
        return fields | {"notes": [f"no verdict: it has no {_RPENT_STATES} of its own"]}
    steps = files.read_model(_RpentStates, states, _MAX_BYTES, None, "damaged").steps
    verdicts = [step.terminated for step in steps if step.terminated is not None]
    actions = [step.command.get("action") for step in steps if step.command]
    return fields | {
        "environment_success": any(verdicts) if verdicts else None,
        "stateful_calls": sum(action != "reset" for action in actions),
        "notes": ["was reset"] if "reset" in actions else [],
    }


def _rpent_tokens(usage: _RpentUsage) -> dict[str, int | None]:
    if usage.total_input_tokens is None or usage.total_output_tokens is None:
        return {}
    read, written = usage.total_cache_read_input_tokens, usage.total_cache_creation_input_tokens
    sent = usage.total_input_tokens + (read or 0) + (written or 0)
    return {
        "input_tokens": sent,
        "cached_input_tokens": usage.total_cached_input_tokens if read is None else read,
        "output_tokens": usage.total_output_tokens,
        "reasoning_output_tokens": usage.total_reasoning_output_tokens,
        "total_tokens": sent + usage.total_output_tokens,
    }
