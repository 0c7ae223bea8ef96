"""What the planners that ask a model have in common, so that they behave alike."""

from typing import Any

from rpent_nb.errors import ConfigError, short_repr

Json = dict[str, Any]

ONLINE_OPTIONS = frozenset(
    {"model", "base_url", "api_key", "api_key_env", "replay"}
    | {"max_turns", "max_retries", "reasoning_effort"}
)

PROVIDERS = {"anthropic": "anthropic", "openai": "openai", "openai-chat": "openai"}
"""The `api` planner's prefixes, and whose SDK speaks each one's protocol."""
DEFAULT_URLS = {"anthropic": "https://api.anthropic.com", "openai": "https://api.openai.com/v1"}

NUDGE = "Your reply made no tool call. Go on by calling a tool, or call finish."
NUDGES = 2
"""How many replies in a row may make no call."""

PING = "Reply with the word OK."
PING_TOKENS = 1024  # A reasoning model may refuse a cap that leaves it no room to think.


def refuse_prefix(planner: str, model: str | None) -> None:
    """Raise if a model is named the way that only `api` names them. Other colons are fine."""
    prefix, colon, name = (model or "").partition(":")
    if colon and prefix.lower() in PROVIDERS:
        raise ConfigError(
            f"The {planner} planner takes a model with no prefix: {short_repr(name)}, not "
            f"{short_repr(model)}. Prefixes are for --planner api.",
            "unsupported_provider",
        )
