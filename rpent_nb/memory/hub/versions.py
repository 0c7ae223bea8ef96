"""Find the versions of a published memory, and choose the one that suits a model."""

import os
import warnings
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from rpent_nb.config.spelling import find_name, name_key
from rpent_nb.errors import UsageError, short_repr, unknown_name_message

AUTO = "auto"
UNVERSIONED = "unversioned"
"""The version of a memory that lies directly in its robot's folder."""

_FALLBACK = "GPT_5.5_xhigh"  # RPent's choice for Flash, and for a model that has no version.
_SIGNS_OF_A_MEMORY = ("memory.md", "global", "task-family", "task-specific")


def folders_of_versions(paths: Iterable[str], robot: str, dataset: str) -> dict[str, str]:
    """Return the folder of each version of a robot's memory, by the version's name.

    Args:
        paths: The dataset's files in the robot's folder, as `ROBOT/...`.
        robot: The robot's name.
        dataset: What error messages call the dataset.

    Raises:
        UsageError: If there are no files.
    """
    if not (all_parts := [path.split("/") for path in paths]):
        raise UsageError(f"{dataset} has no memory for {robot}: it has no folder {robot}/.")
    names = {
        parts[1]
        for parts in all_parts
        if len(parts) > 2
        and parts[2].lower() in _SIGNS_OF_A_MEMORY
        and parts[1].lower() not in _SIGNS_OF_A_MEMORY
    }
    return {name: f"{robot}/{name}" for name in sorted(names)} or {UNVERSIONED: robot}


def choose_version(wanted: str, versions: Sequence[str], keywords: Mapping[str, Any]) -> str:
    """Return the version that was named or, for `auto`, the one that was made with the run's model.

    A version is named `MODEL_EFFORT`, as `GPT_6_astra_low` is for `gpt-6-astra`.

    Args:
        wanted: A version's name, or `auto`.
        versions: The dataset's versions.
        keywords: The run's options, by main name.

    Raises:
        UsageError: If there is no such version, or `auto` has nothing to go by.
    """
    if wanted.lower() != AUTO:
        if (name := find_name(wanted, versions)) is None:
            raise UsageError(unknown_name_message("memory version", wanted, [AUTO, *versions]))
        return name
    planner, model = keywords.get("planner"), keywords.get("model")
    if planner == "flash":
        model = None
    elif planner == "codex":
        model = model or os.environ.get("CODEX_MODEL")
    bare = str(model or "").rpartition(":")[2].rpartition("/")[2]
    matches = [
        name for name in versions if name_key(name.rpartition("_")[0] or name) == name_key(bare)
    ]
    if matches or len(versions) == 1:
        same_effort = find_name(f"{bare}_{keywords.get('reasoning_effort')}", matches)
        return same_effort or (matches or versions)[0]
    problem = f"No version of the memory was made with {short_repr(model)}"
    if not model:
        problem = "No model was named to choose the memory's version by"
    choices = f"--memory-version chooses from: {', '.join(versions)}."
    if _FALLBACK not in versions:
        raise UsageError(f"{problem}. {choices}")
    if planner != "flash":
        warnings.warn(f"{problem}, so {_FALLBACK} is used. {choices}", stacklevel=1)
    return _FALLBACK
