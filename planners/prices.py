"""What tokens cost."""

import genai_prices

from rpent_nb.result import Tokens, Usage


def priced(tokens: Tokens, model: str, provider: str) -> Usage:
    """Tokens with their list price, where it is known."""
    used = genai_prices.Usage(
        input_tokens=tokens.input,
        output_tokens=tokens.output,
        cache_read_tokens=tokens.cache_read,
        cache_write_tokens=tokens.cache_write,
    )
    try:
        cost = float(genai_prices.calc_price(used, model, provider_id=provider).total_price)
    except (LookupError, ValueError):
        cost = None
    return Usage(tokens=tokens, cost=cost)
