"""Which options a fork or a reopened session inherits.

An API key is never passed on to another provider. A run directory may come from anybody, so it
never chooses code to import or run, a file to read, an address to send a key to, or how code is
confined.
"""

import contextlib
import warnings
from collections.abc import Mapping
from typing import Any

from rpent_nb.config.fields.exploration import ExplorationFields
from rpent_nb.config.fields.robo import PYRUA_DEFAULTS
from rpent_nb.config.options import (
    CATALOG,
    ENDPOINTS,
    TERMINAL_ONLY,
    Options,
)
from rpent_nb.errors import ConfigError, UsageError, short_repr
from rpent_nb.record.attribution import branch_result, run_fields
from rpent_nb.record.reader import RunReader
from rpent_nb.record.result import Result
from rpent_nb.runner.planner import Planner, configure, find_planner

_PATHS = ("plan", "policy", "replay", "memory_dir", "system_prompt_file", "user_prompt_file")
_CODE = ("vla", "tools", *ENDPOINTS)
_PUBLISHED_MEMORY = ("memory_profile", "memory_repo", "memory_version")
_UNTRUSTED = ("base_url", "api_key_env", *_PATHS, *_CODE, *_PUBLISHED_MEMORY)
# Giving either option of a pair drops the inherited values of both.
_EITHER_OR = (
    ("system_prompt", "system_prompt_file"),
    ("user_prompt", "user_prompt_file"),
    ("vla", "vla_endpoint"),
)


def for_fork(old: Mapping[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
    """Return the keywords for a fork of a run.

    A different planner inherits no planner options except `max_turns`, and a different provider
    inherits no key.

    Args:
        old: The original run's keywords, by main name.
        changes: The keywords given for the fork, which take precedence.
    """
    CATALOG.discover({**old, **changes})
    new, kept = Options.given(changes), dict(old)
    for pair in _EITHER_OR:
        if new.keys() & pair:
            kept = _without(kept, *pair)
    if "memory_dir" in new:
        kept = _without(kept, *_PUBLISHED_MEMORY)
    elif new.keys() & _PUBLISHED_MEMORY and new.get("memory_profile") != "local":
        kept = _without(kept, "memory_dir", "memory_access", *_PUBLISHED_MEMORY[1:])
    planner, name = find_planner(old)
    other, other_name = find_planner({**kept, **new})
    if other_name != name:
        carried_over = ["max_turns"] if other.uses("max_turns") else []
        kept = {
            key: value
            for key, value in kept.items()
            if key in carried_over or not _is_planner_option(key)
        }
    elif "base_url" not in kept and "model" in new:
        before, after = (_provider(planner, {**k, "planner": name}) for k in (old, new))
        if before not in (None, after):
            kept = _without(kept, "api_key", "api_key_env")
    if new.keys() & {"api_key", "api_key_env"}:
        kept = _without(kept, "api_key", "api_key_env")
    return {**kept, **new}


def saved_setup(saved: RunReader, branch: str | None) -> Result:
    """Return a saved result with the planner and options that a reopened session inherits.

    They are those of a branch's latest run, by default the current branch's, or else those of the
    episode's last run. A run whose options are unknown is passed over.
    """
    result, tree = saved.result, saved.tree
    name = tree.name if branch is None else branch
    own_runs = branch_result(result, tree, name, tree.find(name)).runs
    known = [run for run in own_runs[-1:] + result.runs[-1:] if run.options]
    return result.model_copy(update=run_fields(known[0])) if known else result


def for_session(saved: Result, changes: Mapping[str, Any]) -> dict[str, Any]:
    """Return the keywords that reopen a saved run as a session, without its planner's options.

    Paths, addresses and code in the saved options are left out, with a warning.

    Raises:
        UsageError: If `changes` would alter the episode, such as its task or seed.
    """
    episode = saved.episode_options
    new = Options.given(changes)
    fixed: dict[str, Any] = {"bddl": None, "robot_model": saved.robot_model, "perturb": {}}
    fixed |= {"instruction": saved.instruction, "instructions": saved.instruction}
    for name, value in (fixed | episode).items():
        if name in new and not _is_same(saved.robot, name, new[name], value):
            raise UsageError(f"A reopened run keeps its {name}, which is {short_repr(value)}.")
    kept = {
        key: value
        for key, value in _saved_non_defaults(saved).items()
        if not _is_planner_option(key)
    }
    if left_out := _describe_untrusted(kept, new):
        message = f"Paths, addresses and code are not taken from a saved run. It had {left_out}."
        warnings.warn(message, stacklevel=4)
    if (endpoint := f"{kept.get('perception')}_endpoint") in ENDPOINTS and endpoint not in new:
        del kept["perception"]
    if "tools" not in new:
        disabled = kept.get("disabled_tools", ())
        kept["disabled_tools"] = [name for name in disabled if name not in saved.user_tools]
    return {
        **_without(kept, *_untrusted_names(), "planner", "sandbox", *TERMINAL_ONLY),
        **episode,
        **new,
    }


def for_run(saved: Result | None, given: Mapping[str, Any]) -> dict[str, Any]:
    """Return a run's keywords, with the saved planner and its options unless a planner is given.

    Args:
        saved: The result that the session was reopened from, or None for a new session.
        given: The keywords given for the run, which take precedence.

    Raises:
        UsageError: If the saved planner needs code, a path, an address or a variable that was not
            given again.
    """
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
    kept = {
        key: value for key, value in _saved_non_defaults(saved).items() if _is_planner_option(key)
    }
    if left_out := _describe_untrusted(kept, given):
        raise UsageError(
            f"Addresses, variables and paths are not taken from a saved run. It had {left_out}. "
            "Give that again, or name a planner to begin from its defaults."
        )
    return {**_without(kept, "api_key"), "planner": name, **given}


def must_be_given_again(name: str) -> bool:
    """Return whether a reopened run never takes an option from the saved one."""
    return name in (*_untrusted_names(), "sandbox") or CATALOG[name].is_secret


def _provider(planner: Planner, keywords: Mapping[str, Any]) -> str | None:
    """Return the provider's base URL variable, which identifies it, or None if that is unknown."""
    try:
        return planner.access(configure(planner, keywords)).url_variable
    except ConfigError:
        return None


def _is_planner_option(name: str) -> bool:
    return Options.flag(name).scope == "planner"


def _without(keywords: Mapping[str, Any], *names: str) -> dict[str, Any]:
    return {key: value for key, value in keywords.items() if key not in names}


def _is_same(robot: str, name: str, given: Any, recorded: Any) -> bool:
    """Return whether a given value equals the one that the saved run recorded."""
    if CATALOG[name].group or name in ("perturb", "instruction"):
        return Options.build(robot=robot, **{name: given}).recordable()[name] == recorded
    return str(given).lower() == str(recorded).lower()


def _saved_non_defaults(saved: Result) -> dict[str, Any]:
    """Return the saved options that differ from their defaults.

    The episode's are left out, except a robot's paths and addresses, which need a warning. The
    set-up function needs none, since its work is in the saved states. A reopened attempt is no
    exploration.
    """
    always_kept = PYRUA_DEFAULTS if saved.options.get("robo_api") == "pyrua" else ()
    return {
        name: saved.options[name]
        for name, spec in CATALOG.items()
        if name in saved.options
        and name != "setup"
        and name not in ExplorationFields.model_fields
        and (saved.options[name] != spec.recorded_default or name in always_kept)
        and (spec.info.scope != "episode" or spec.is_untrusted)
    }


def _untrusted_names() -> list[str]:
    return [*_UNTRUSTED, *(name for name, spec in CATALOG.items() if spec.is_untrusted)]


def _describe_untrusted(kept: Mapping[str, Any], given: Mapping[str, Any]) -> str:
    """Describe the saved values that can't be inherited and were not given again."""
    names = (name for name in _untrusted_names() if name in kept and name not in given)
    return ", ".join(f"{name}={short_repr(kept[name], 200)}" for name in names)
