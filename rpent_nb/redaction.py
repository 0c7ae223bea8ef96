"""Keep keys out of whatever is shown or saved. Providers quote them in their errors."""

import os
import re
from collections.abc import Iterable
from typing import Any

_MASK = "[hidden]"
_SHORTEST_KEY = 6  # Below this, a placeholder such as EMPTY would mangle ordinary text.
_KEY_VARIABLE = re.compile(r"(API_KEY|AUTH_TOKEN)$")
_KEY_FIELD = re.compile(
    r"(api.?key|auth.?token|access.?token|authorization|password|secret)$", re.I
)
_URL = re.compile(r"\bhttps?://[^\s'\"]+")


def public_url(url: str) -> str:
    """An address without its user, password and query."""
    return re.sub(r"(?<=//)[^/]*@", "", url).partition("?")[0]


def keys_in(body: Any) -> list[str]:
    """The texts in a JSON object that stand under a name such as `api_key`."""
    found = []
    for name, value in body.items() if isinstance(body, dict) else ():
        found += [value] if isinstance(value, str) and _KEY_FIELD.search(name) else keys_in(value)
    return found


def without_keys(body: Any) -> Any:
    """A JSON object with those texts masked."""
    if not isinstance(body, dict):
        return body
    return {
        name: _MASK if isinstance(value, str) and _KEY_FIELD.search(name) else without_keys(value)
        for name, value in body.items()
    }


def redact(text: str, keys: Iterable[str] = ()) -> str:
    """Mask `keys`, the keys in the environment, and credentials inside addresses."""
    inherited = (value for name, value in os.environ.items() if _KEY_VARIABLE.search(name))
    for key in sorted({key.strip() for key in (*keys, *inherited)}, key=len, reverse=True):
        if len(key) >= _SHORTEST_KEY:
            text = text.replace(key, _MASK)
    return _URL.sub(lambda match: public_url(match[0]), text)
