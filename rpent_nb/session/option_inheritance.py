"""Which options a fork or a reopened session takes over.

A key stays with its provider. A run directory may come from anybody, so it never chooses code to
import or run, a file to read, an address to send a key to, or how code is confined.
"""

import contextlib
import warnings
from collections.abc import Mapping
from typing import Any

from rpent_nb.config.options import (
    CATALOG,
    ENDPOINTS,
    TERMINAL_ONLY,
    Options,
)
from rpent_nb.errors import ConfigError, UsageError, short_repr
from rpent_nb.record.result import Result
from rpent_nb.runner import planner as planners

_PATHS = ("plan", "policy", "replay", "memory_dir", "system_prompt_file", "user_prompt_file")
_CODE = ("vla", "tools", *ENDPOINTS)
_UNTRUSTED = ("base_url", "api_key_env", *_PATHS, *_CODE)
_EITHER_OR = (
    ("system_prompt", "system_prompt_file"),
    ("user_prompt", "user_prompt_file"),
    ("vla", "vla_endpoint"),
)


def for_fork(old: Mapping[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
    """A run's keywords, with changes. Another planner keeps none of the old one's own options."""
    CATALOG.discover({**old, **changes})
    new, kept = Options.given(changes), dict(old)
    for pair in _EITHER_OR:
        if new.keys() & pair:
            kept = _without(kept, *pair)
    planner, name = planners.find_planner(old)
    other, other_name = planners.find_planner({**kept, **new})
    if other_name != name:
        limit = ["max_turns"] if other.uses("max_turns") else []
        kept = {key: v for key, v in kept.items() if key in limit or not _is_planners(key)}
    elif "base_url" not in kept and "model" in new:
        before, after = (_provider(planner, {**k, "planner": name}) for k in (old, new))
        if before not in (None, after):
            kept = _without(kept, "api_key", "api_key_env")
    if new.keys() & {"api_key", "api_key_env"}:
        kept = _without(kept, "api_key", "api_key_env")
    return {**kept, **new}


def for_session(saved: Result, changes: Mapping[str, Any]) -> dict[str, Any]:
    """The keywords that reopen a saved run, apart from its planner's."""
    episode = saved.episode_options
    new = Options.given(changes)
    for name, value in {"bddl": None, "robot_model": saved.robot_model, **episode}.items():
        if name in new and not _is_same(saved.robot, name, new[name], value):
            raise UsageError(f"A reopened run keeps its {name}, which is {short_repr(value)}.")
    kept = {key: value for key, value in _chosen(saved).items() if not _is_planners(key)}
    if left_out := _untrusted(kept, new):
        message = f"Paths, addresses and code are not taken from a saved run. It had {left_out}."
        warnings.warn(message, stacklevel=4)
    if (endpoint := f"{kept.get('perception')}_endpoint") in ENDPOINTS and endpoint not in new:
        del kept["perception"]
    if "tools" not in new:
        off = kept.get("disabled_tools", ())
        kept["disabled_tools"] = [name for name in off if name not in saved.user_tools]
    return {
        **_without(kept, *_untrusted_names(), "planner", "sandbox", *TERMINAL_ONLY),
        **episode,
        **new,
    }


def for_run(saved: Result | None, given: Mapping[str, Any]) -> dict[str, Any]:
    """A run's keywords. In a reopened session, the saved planner's apply unless one is named."""
    if saved is None or saved.planner is None or "planner" in given:
        return dict(given)
    name = saved.planner.name
    if ":" in name:
        raise UsageError(
            "Code is not imported for a saved run. "
            f"Give planner={short_repr(name, 200)} to allow it."
        )
    with contextlib.suppress(UsageError):  # Starting the run says what is wrong with the planner.
        CATALOG.load("planner", name)
    kept = {key: value for key, value in _chosen(saved).items() if _is_planners(key)}
    if left_out := _untrusted(kept, given):
        raise UsageError(
            f"Addresses, variables and paths are not taken from a saved run. It had {left_out}. "
            "Give that again, or name a planner to begin from its defaults."
        )
    return {**_without(kept, "api_key"), "planner": name, **given}


def _provider(planner: planners.Planner, keywords: Mapping[str, Any]) -> str | None:
    """What tells providers apart, or None where no model names one."""
    try:
        return planner.access(planners.configure(planner, keywords)).url_variable
    except ConfigError:
        return None


def _is_planners(name: str) -> bool:
    return Options.flag(name).scope == "planner"


def _without(keywords: Mapping[str, Any], *names: str) -> dict[str, Any]:
    return {key: value for key, value in keywords.items() if key not in names}


def _is_same(robot: str, name: str, given: Any, recorded: Any) -> bool:
    if CATALOG[name].group:
        return Options.build(robot=robot, **{name: given}).recordable()[name] == recorded
    return str(given).lower() == str(recorded).lower()


def _chosen(saved: Result) -> dict[str, Any]:
    """Return the saved options that differ from their defaults.

    The episode's are left out, except a robot's paths and addresses, which need a warning.
    """
    return {
        name: saved.options[name]
        for name, spec in CATALOG.items()
        if name in saved.options
        and saved.options[name] != spec.recorded_default
        and (spec.info.scope != "episode" or spec.is_untrusted)
    }


def _untrusted_names() -> list[str]:
    return [*_UNTRUSTED, *(name for name, spec in CATALOG.items() if spec.is_untrusted)]


def _untrusted(kept: Mapping[str, Any], given: Mapping[str, Any]) -> str:
    names = (name for name in _untrusted_names() if name in kept and name not in given)
    return ", ".join(f"{name}={short_repr(kept[name], 200)}" for name in names)
