"""Keep keys out of whatever is shown or saved. Providers quote them in their errors."""

import os
import re
from collections.abc import Iterable

_MASK = "[hidden]"
_SHORTEST_KEY = 6  # Below this, a placeholder such as EMPTY would mangle ordinary text.
_KEY_VARIABLE = re.compile(r"(API_KEY|AUTH_TOKEN)$")
_URL = re.compile(r"\bhttps?://[^\s'\"]+")


def public_url(url: str) -> str:
    """An address without its user, password and query."""
    return re.sub(r"(?<=//)[^/]*@", "", url).partition("?")[0]


def redact(text: str, keys: Iterable[str] = ()) -> str:
    """Mask `keys`, the keys in the environment, and credentials inside addresses."""
    inherited = (value for name, value in os.environ.items() if _KEY_VARIABLE.search(name))
    for key in sorted({key.strip() for key in (*keys, *inherited)}, key=len, reverse=True):
        if len(key) >= _SHORTEST_KEY:
            text = text.replace(key, _MASK)
    return _URL.sub(lambda match: public_url(match[0]), text)
