"""The options that only rollouts have, and those of a sweep and a run that they take."""

from numbers import Integral
from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field

from rpent_nb.config.fields.exploration import ExplorationFields
from rpent_nb.config.option_catalog import OptionNames
from rpent_nb.config.options import CATALOG
from rpent_nb.session.option_inheritance import must_be_given_again
from rpent_nb.sweeps.settings import (
    ALIASES,
    DEFAULTS,
    MAX_EPISODES,
    RUN_OPTIONS,
    Settings,
    not_a_bool,
    parse_numbers,
)

DEFAULT_REPEATS = 5
END = -1
"""As an item of `at`: after all of the branch's calls."""
NEVER_INHERITED = (*DEFAULTS, "video", "output_dir")
"""The options that are as in any sweep, whatever the saved run had."""
SWEEP_SETTINGS = [name for name in Settings.model_fields if name not in ALIASES.values()]
"""The settings of a sweep that rollouts take too: all but those that choose episodes."""
FORK_OPTIONS = OptionNames(
    CATALOG,
    lambda spec: (
        spec.name in RUN_OPTIONS
        and spec.name not in ("replay", *ExplorationFields.model_fields)
        and (spec.info.scope != "episode" or spec.name == "output_dir" or spec.is_untrusted)
        and spec.name not in ("bddl", "setup")
    ),
)
"""The options of a run that rollouts take. The saved run decides the episode."""


def is_inherited(name: str) -> bool:
    """Return whether one of `FORK_OPTIONS` is by default as the saved run had it."""
    return name not in NEVER_INHERITED and not must_be_given_again(name)


def _calls(given: Any) -> list[int]:
    """Parse numbers as a sweep's seeds are, and -1 too."""
    items = list(given) if isinstance(given, list | tuple | set) else [given]
    words = [
        word
        for item in items
        for word in (item.replace(",", " ").split(" ") if isinstance(item, str) else [item])
    ]
    rest = [word for word in words if not (isinstance(word, str | Integral) and str(word) == "-1")]
    if len(rest) == len(words):
        return parse_numbers(given)
    return [*(parse_numbers(rest) if any(str(word) for word in rest) else []), END]


class RolloutSettings(BaseModel):
    """Where a saved run is forked, and how often."""

    model_config = ConfigDict(frozen=True, use_attribute_docstrings=True)

    at: Annotated[list[int], BeforeValidator(_calls)] | None = None
    """Fork after these numbers of calls, such as `0,3,6` or `2-5`. By default, wherever it can."""
    repeats: Annotated[int, Field(ge=1, le=MAX_EPISODES), BeforeValidator(not_a_bool)] | None = (
        Field(
            default=None,
            description=f"Rollouts from each call. By default {DEFAULT_REPEATS}, or 1 if the "
            "planner is deterministic.",
        )
    )
    branch: str | None = None
    """The branch whose calls are counted. By default, the current one."""
