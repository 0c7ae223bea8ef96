"""The options that only a sweep has, such as its suites, seeds and workers."""

import re
from collections.abc import Iterable, Iterator, Mapping
from numbers import Integral
from typing import Annotated, Any, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError

from rpent_nb._util.sanitize import format_validation_error
from rpent_nb.config.option_catalog import OptionNames
from rpent_nb.config.options import CATALOG, TERMINAL_ONLY, Options, without_ignored_options
from rpent_nb.config.spelling import DASHES, INVISIBLE, unquoted
from rpent_nb.config.types import FullPath, Function, flattened
from rpent_nb.errors import UsageError, short_repr, unknown_option_message

MAX_EPISODES = 100_000
ALIASES = {"suite": "suites", "task_name": "suites", "task": "tasks", "seed": "seeds"}
RUN_OPTIONS = OptionNames(CATALOG, lambda spec: spec.name not in (*TERMINAL_ONLY, *ALIASES, "card"))
"""The options of a run that a sweep takes too."""
DEFAULTS = {"memory_access": "read"}
"""A sweep's defaults, where they differ from a single run's."""

_RANGE = re.compile(r"([0-9]{1,10})(?:-([0-9]{1,10}))?")
_RANGE_SIGN = re.compile(rf" ?(?:[-{DASHES}]|\.\.) ?")
_LIST_SIGNS = re.compile(rf"[,;()\[\]{{}}{INVISIBLE}]")


def _items(given: Any) -> Iterator[Any]:
    """Yield the items of an iterable, which may hold others, such as `[range(5), 7]`."""
    is_iterable = isinstance(given, Iterable) and not isinstance(given, str)
    for item in given if is_iterable and getattr(given, "ndim", None) != 0 else [given]:
        yield from flattened(item, lambda text: [unquoted(text)])


def _names(given: Any) -> list[str]:
    """Split names at commas. Only the robot can tell if a space lies inside a name or after it."""
    names = (name for item in _items(given) for name in _LIST_SIGNS.split(str(item).lower()))
    return list(dict.fromkeys(filter(None, map(unquoted, names))))


def parse_numbers(given: Any) -> list[int]:
    """Parse whole numbers and ranges such as `0-9,15` into a sorted list without repeats."""
    found: list[int] = []
    for item in _items(given):
        if isinstance(item, bool) or not isinstance(item, str | Integral):
            raise ValueError("give whole numbers, such as 0-9,15")
        text = _RANGE_SIGN.sub("-", " ".join(str(item).split()))
        for word in _LIST_SIGNS.sub(" ", text).split():
            if not (match := _RANGE.fullmatch(word)) or int(match[2] or match[1]) < int(match[1]):
                raise ValueError(f"{short_repr(word)} is no number or rising range, as in 0-9,15")
            numbers = range(int(match[1]), int(match[2] or match[1]) + 1)
            if len(found) + len(numbers) > MAX_EPISODES:
                raise ValueError(f"a sweep has at most {MAX_EPISODES:,} episodes")
            found += numbers
    if not found:
        raise ValueError("give at least one")
    return sorted(set(found))


def not_a_bool(given: Any) -> Any:
    """Refuse True and False, which would pass for the counts 1 and 0."""
    if isinstance(given, bool):
        raise ValueError("give a whole number")
    return given


_Numbers = Annotated[list[Annotated[int, Field(lt=2**32)]], BeforeValidator(parse_numbers)]


class Settings(BaseModel):
    """Which episodes a sweep runs, on which workers, and within what limits."""

    model_config = ConfigDict(frozen=True, allow_inf_nan=False, use_attribute_docstrings=True)

    suites: Annotated[list[str], BeforeValidator(_names)] = []
    """One or more suites. `libero_pro` stands for the leaderboard's 8."""
    tasks: _Numbers | None = None
    """Task numbers, such as `0-4,7` or `0 1 2`. By default, all of each suite."""
    seeds: _Numbers = Field(default="0-9", validate_default=True)
    """Seeds, such as `0-9,15` or `0 1 2`."""
    config: FullPath | None = None
    """A TOML file with a table of options for each planner configuration."""
    vary: Any = Field(default=None, repr=False)  # `vary.variants` reads it, and never quotes a key.
    """`NAME=V1,V2` or `NAME=START:STOP:COUNT`: sweep an option's or a perturbation's values."""
    workers: Annotated[int, Field(ge=1, le=4096)] | None = None
    """Worker processes. By default, one for each core, as far as memory allows."""
    concurrency: Annotated[int, Field(ge=1, le=4096), BeforeValidator(not_a_bool)] | None = None
    """Episodes in flight at once, in all. By default `--workers`, or else up to 64 for a model."""
    ray_address: str | None = None
    """Run on this Ray cluster: `auto`, or its head's `host:port`."""
    max_cost_usd: Annotated[float, Field(gt=0)] | None = None
    """Begin no more episodes once the directory's runs have cost this much."""
    episode_retries: Annotated[int, Field(ge=0, le=100)] = 2
    """How often an episode that ends in an error is run again."""
    hang_timeout_s: Annotated[float, Field(ge=2, le=1e6)] = 60
    """A worker that gives no sign of life for this long is replaced."""
    on_episode: Function | None = None
    """A function to call with each finished episode: `module:function`, or in Python itself."""
    quiet: bool = False
    """Show no progress bar."""

    @classmethod
    def split(cls, keywords: Mapping[str, Any]) -> tuple[Self, dict[str, Any]]:
        """Split keywords into the sweep's settings and the run options, under their main names.

        Raises:
            UsageError: If a keyword is unknown or given under two names, or a setting is invalid.
        """
        settings: dict[str, Any] = {}
        rest = {}
        for keyword, value in keywords.items():
            name = ALIASES.get(keyword, keyword)
            if name not in cls.model_fields:
                rest[keyword] = value
            elif name in settings and value is not None:
                raise UsageError(f"Give {name} or {name[:-1]}, not both.")
            elif value is not None and not (isinstance(value, str) and not value.strip()):
                settings[name] = value
        try:
            return cls(**settings), run_options(rest, cls.model_fields)
        except ValidationError as error:
            raise UsageError(f"Bad option {format_validation_error(error)}") from None


def run_options(keywords: Mapping[str, Any], others: Iterable[str] = ()) -> dict[str, Any]:
    """Normalize keywords as `Options.given` does, refusing options that a sweep does not take.

    Args:
        keywords: Values by option name or alias.
        others: More names for the error message to suggest.

    Raises:
        UsageError: If a keyword is not in `RUN_OPTIONS`.
    """
    CATALOG.discover(keywords)
    keywords = without_ignored_options(keywords)
    known = {word for name in RUN_OPTIONS for word in (name, *Options.flag(name).aliases)}
    if unknown := keywords.keys() - known:
        raise UsageError(
            unknown_option_message(unknown.pop(), [*others, *RUN_OPTIONS], "rpent sweep")
        )
    return Options.given(keywords)
