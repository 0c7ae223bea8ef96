"""Read RPent's audit: the JSON file beside a recipe that says how its episode went."""

from pathlib import Path
from typing import Any

from rpent_nb._util import files
from rpent_nb.errors import UsageError, short_repr
from rpent_nb.planners.flash.plan import MAX_BYTES
from rpent_nb.planners.flash.rpent import names

_CAMERAS_ONLY = "strict_perception"  # RPent's usual `regime`, which has no ground truth.


def had_ground_truth(path: Path) -> bool:
    """Return whether an audit names a regime with true poses. A missing or damaged one does not."""
    try:
        regime = _read(path).get("regime", _CAMERAS_ONLY)
    except UsageError:
        return False
    return not str(regime).startswith(_CAMERAS_ONLY)


def require_solved(path: Path, recipe: Path) -> None:
    """Raise `UsageError` unless an audit says that the simulator saw a recipe's episode solved."""
    name, audit = files.relative_to_cwd(path), _read(path)
    origin = names.origin_of(path.stem)
    if origin is None or origin != names.origin_of(names.recipe_tag(recipe)):
        raise UsageError(
            f"{path.name} and {recipe.name} do not name the same episode, as "
            "goal_swap_t3_s7.json and goal_swap_t3_s7_recipe.jsonl do."
        )
    for key, named in {"suite": origin.suite, "task_id": origin.task, "seed": origin.seed}.items():
        if str(audit.get(key, named)).lower() != str(named).lower():
            raise UsageError(
                f"{name} has {key}={short_repr(audit[key])}, but its name has {named}."
            )
    if audit.get("libero_terminated") is not True:
        raise UsageError(
            f"{name} does not have libero_terminated: true, so its episode was not solved. "
            "rpent flash import takes a recipe without that check."
        )


def _read(path: Path) -> dict[str, Any]:
    name = files.relative_to_cwd(path)
    return files.parse_versioned(files.read_text(path, MAX_BYTES, name), name, None)
