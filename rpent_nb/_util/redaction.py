"""Mask API keys in text that is shown or saved, because providers quote them in errors."""

import base64
import os
import re
from collections.abc import Iterable
from typing import Any
from urllib.parse import unquote, urlsplit

_MASK = "[hidden]"
_MIN_KEY_LENGTH = 6  # Below this, a placeholder such as EMPTY would mangle ordinary text.
_KEY_VARIABLE = re.compile(r"(API_KEY|AUTH_TOKEN)$")
_KEY_FIELD = re.compile(
    r"(api.?key|auth.?token|access.?token|authorization|password|secret)$", re.I
)
_URL = re.compile(r"\bhttps?://[^\s'\"]+")


def public_url(url: str) -> str:
    """Return a URL without its user, password and query."""
    return re.sub(r"(?<=//)[^/]*@", "", url).partition("?")[0]


def basic_token(url: str) -> str | None:
    """Return a URL's user and password as an `Authorization: Basic` token, or None if absent."""
    parts = urlsplit(url)
    if parts.username is None:
        return None
    return base64.b64encode(unquote(f"{parts.username}:{parts.password or ''}").encode()).decode()


def credentials_in(url: str) -> list[str]:
    """Return the secrets that `public_url` removes, in each form that a server could quote."""
    parts = urlsplit(url)
    values = (pair.split("=", 1)[-1] for pair in parts.query.split("&"))
    found = [parts.password or parts.username or "", *values]
    return [*found, *map(unquote, found), basic_token(url) or ""]


def keys_in(body: Any) -> list[str]:
    """Return the strings stored under names such as `api_key`, in nested JSON objects."""
    if not isinstance(body, dict):
        return []
    found = []
    for name, value in body.items():
        if isinstance(value, str) and _KEY_FIELD.search(name):
            found.append(value)
        else:
            found += keys_in(value)
    return found


def without_keys(body: Any) -> Any:
    """Return a copy of a JSON object in which the strings that `keys_in` finds are masked."""
    if not isinstance(body, dict):
        return body
    return {
        name: _MASK if isinstance(value, str) and _KEY_FIELD.search(name) else without_keys(value)
        for name, value in body.items()
    }


def redact(text: str, keys: Iterable[str] = ()) -> str:
    """Mask the given `keys`, API keys from the environment, and credentials inside URLs."""
    inherited = (value for name, value in os.environ.items() if _KEY_VARIABLE.search(name))
    for key in sorted({key.strip() for key in (*keys, *inherited)}, key=len, reverse=True):
        if len(key) >= _MIN_KEY_LENGTH:
            text = text.replace(key, _MASK)
    return _URL.sub(lambda match: public_url(match[0]), text)
