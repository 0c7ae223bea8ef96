"""The options of the `chat` planner. Every process imports this, so it must stay light."""

import json
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field

from rpent_nb.config.types import Folded, OptionGroup, OptionInfo, Seconds
from rpent_nb.planners.common.llm_defaults import NUDGES


def _parse_body(given: Any) -> Any:
    """Parse and validate `--openai-extra-body`, which is JSON text or a dict."""
    try:
        body = json.loads(given.lstrip("\ufeff")) if isinstance(given, str) else given
        json.dumps(body, allow_nan=False)
    except (ValueError, TypeError, RecursionError) as error:
        raise ValueError(f"it is not valid JSON: {error}") from None
    if not isinstance(body, dict):
        raise ValueError('it must be a JSON object, such as {"top_p": 0.9}')
    if "messages" in body or body.get("stream"):
        raise ValueError("it can't set messages or stream")
    return body


_RequestBody = Annotated[dict[str, Any], BeforeValidator(_parse_body)]


class ChatOptions(OptionGroup):
    """The options that only `chat` has."""

    openai_max_tokens: Annotated[int, Field(ge=0)] = 4096
    """For `chat`: the most tokens in one reply. With 0, the server decides."""
    openai_extra_body: Annotated[
        _RequestBody | None, OptionInfo(holds_keys=True, variable="PYRUALEAN_OPENAI_EXTRA_BODY")
    ] = None
    """For `chat`: a JSON object that is merged into every request. A null removes its field."""
    openai_nudges: Annotated[int, Field(ge=0)] = NUDGES
    """For `chat`: how many replies in a row may make no call."""
    openai_tool_choice: Annotated[Literal["auto", "required"], Folded] = "auto"
    """For `chat`: `auto`, or `required` to make every reply a call."""
    openai_timeout_s: Annotated[Seconds, OptionInfo(variable="PYRUALEAN_OPENAI_TIMEOUT_S")] = 900
    """For `chat`: how long one request may take."""
