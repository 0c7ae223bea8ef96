"""Decide which memory folder a run's keywords mean."""

from collections.abc import Mapping
from typing import Any

from rpent_nb.config.options import Options
from rpent_nb.errors import UsageError
from rpent_nb.memory.hub import with_published_memory


def explores(keywords: Mapping[str, Any]) -> bool:
    """Return whether keywords, by main name, ask for an exploration."""
    return "explore" in keywords and Options.build(explore=keywords["explore"]).explore


def with_memory(keywords: Mapping[str, Any]) -> dict[str, Any]:
    """Return keywords whose `memory_dir` is the folder that they mean, if they mean any.

    A published memory is fetched. An exploration has the profile `local` by default.

    Args:
        keywords: Options by main name.

    Raises:
        UsageError: If the options conflict, or a published memory is missing or damaged.
        SetupError: If that can't be fetched.
    """
    if not explores(keywords):
        return with_published_memory(keywords)
    found = with_published_memory({**keywords, "explore": True})
    if "memory_dir" not in found:
        found = with_published_memory({**found, "memory_profile": "local"})
    options = Options.build(**{name: found.get(name) for name in ("memory_access", "policy_mode")})
    if options.memory_access == "read":
        raise UsageError("--explore writes to the memory. Leave out --memory-access read.")
    if options.policy_mode == "generate":
        raise UsageError("generate runs nothing, so it can't --explore. Use play --arm program.")
    return found
