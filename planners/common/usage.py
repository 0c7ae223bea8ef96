"""Read a reply's token counts the same way in every protocol, and compute their cost."""

import contextlib
import math
from typing import Any

import genai_prices
from genai_prices.types import PriceCalculation

from rpent_nb.record.run_record import Tokens, Usage


def read_tokens(usage: Any) -> Tokens | None:
    """Read the `usage` of a Messages, Responses or Chat Completions reply.

    Returns:
        Counts in which `input` includes cached tokens and `output` includes reasoning, or None if
        the server gave no counts.
    """

    def count(*paths: str) -> int:
        return max(int(_number(usage, path) or 0) for path in paths)

    cached_paths = ("prompt_tokens_details.cached_tokens", "input_tokens_details.cached_tokens")
    cache_read = count(*cached_paths, "prompt_cache_hit_tokens", "cache_read_input_tokens")
    cache_write = count(
        "cache_creation_input_tokens",
        "prompt_tokens_details.cache_write_tokens",
        "input_tokens_details.cache_write_tokens",
    )
    # Only the Messages API leaves cached tokens out of its input.
    cached_apart = count("cache_read_input_tokens") + count("cache_creation_input_tokens")
    prompt = count("prompt_tokens") or count("input_tokens") + cached_apart
    output = count("completion_tokens", "output_tokens")
    if prompt:  # Gemini includes its thinking tokens only in the total.
        output = max(output, count("total_tokens") - prompt)
    if not prompt + output:
        return None
    return Tokens(input=prompt, output=output, cache_read=cache_read, cache_write=cache_write)


def read_usage(usage: Any, model: str, provider: str, url: str | None = None) -> Usage:
    """Return a reply's tokens and cost.

    Args:
        usage: The reply's `usage` field.
        model: The model that replied.
        provider: Whose price list applies if `url` does not belong to a known provider.
        url: The server's base URL.

    Returns:
        The usage. Its cost is what the server says it charged, as OpenRouter does, or else the list
            price, or None if the model has no listed price.
    """
    if (tokens := read_tokens(usage)) is None:
        return Usage()
    if (charged := _number(usage, "cost")) is not None:
        return Usage(tokens=tokens, cost=charged)
    listed = _look_up_price(tokens, model, provider, url)
    return Usage(tokens=tokens, cost=float(listed.total_price) if listed else None)


def context_window(model: str, provider: str, url: str | None = None) -> int | None:
    """Return a model's context window in tokens, or None if the price list does not give it."""
    listed = _look_up_price(Tokens(), model, provider, url)
    return listed.model.context_window if listed else None


def _look_up_price(
    tokens: Tokens, model: str, provider: str, url: str | None
) -> PriceCalculation | None:
    """Price the tokens by the server's URL if it is known, and otherwise by `provider`."""
    used = genai_prices.Usage(
        input_tokens=tokens.input,
        output_tokens=tokens.output,
        cache_read_tokens=tokens.cache_read,
        cache_write_tokens=tokens.cache_write,
    )
    if url:
        with contextlib.suppress(LookupError, ValueError):
            return genai_prices.calc_price(used, model, provider_api_url=url)
    with contextlib.suppress(LookupError, ValueError):
        return genai_prices.calc_price(used, model, provider_id=provider)
    return None


def _number(value: Any, path: str) -> float | None:
    """Return the number at a dotted path, or None unless it is finite and not negative."""
    for name in path.split("."):
        value = value.get(name) if isinstance(value, dict) else None
    with contextlib.suppress(TypeError, ValueError, OverflowError):
        if 0 <= (number := float(value)) < math.inf:
            return number
    return None
