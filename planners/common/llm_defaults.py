"""Constants and checks shared by the language-model planners, so that they behave alike."""

from typing import Any

from rpent_nb.errors import ConfigError, short_repr

Json = dict[str, Any]

ONLINE_OPTIONS = frozenset(
    {"model", "base_url", "api_key", "api_key_env", "replay"}
    | {"max_turns", "max_retries", "reasoning_effort"}
)
"""The options that every language-model planner reads. `chat` leaves out `reasoning_effort`."""

PROVIDERS = {
    "anthropic": "anthropic",
    "openai": "openai",
    "openai-chat": "openai",
    "google": "openai",
}
"""Maps each model prefix of the `api` planner to the SDK that implements its protocol."""
DEFAULT_URLS = {"anthropic": "https://api.anthropic.com", "openai": "https://api.openai.com/v1"}

NUDGE = "Your reply made no tool call. Go on by calling a tool, or call finish."
"""The reminder that is sent after a reply with no tool call."""
NUDGES = 2
"""How many consecutive replies with no tool call get a reminder. The next one ends the run."""

PING = "Reply with the word OK."
"""The prompt of a connection check."""
PING_TOKENS = 1024  # A reasoning model may reject a limit that leaves it no room to think.


def refuse_prefix(planner: str, model: str | None) -> None:
    """Reject a model name with a provider prefix, such as `openai:`, which only `api` takes.

    Args:
        planner: The planner's name, for the error message.
        model: The `--model` option. Other colons, as in `qwen3:8b`, are allowed.

    Raises:
        ConfigError: If the name begins with one of `PROVIDERS` and a colon.
    """
    prefix, colon, name = (model or "").partition(":")
    if colon and prefix.lower() in PROVIDERS:
        raise ConfigError(
            f"The {planner} planner takes a model with no prefix: {short_repr(name)}, not "
            f"{short_repr(model)}. Prefixes are for --planner api.",
            "unsupported_provider",
        )
