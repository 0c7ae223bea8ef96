"""Which model to ask, where, and with what key. Working this out imports no SDK."""

import os
import re
from dataclasses import dataclass, field
from typing import Self
from urllib.parse import urlsplit

from rpent_nb import redaction
from rpent_nb.errors import UsageError, brief
from rpent_nb.options import Options

_PROVIDERS = {"anthropic": "anthropic", "openai": "openai", "openai-chat": "openai"}
_DEFAULT_URLS = {"anthropic": "https://api.anthropic.com", "openai": "https://api.openai.com/v1"}


def _variable(name: str) -> str:
    return os.environ.get(name, "").strip()


def _key(options: Options, provider: str) -> str:
    variable = options.api_key_env or f"{provider.upper()}_API_KEY"
    if not re.fullmatch(r"[A-Za-z_]\w*", variable):  # It may be a key, so it is not quoted.
        raise UsageError("--api-key-env takes the name of a variable. For a key, use --api-key.")
    key = options.api_key.get_secret_value().strip() if options.api_key else _variable(variable)
    if not key:
        raise UsageError(
            f"No key for {options.model}: set {variable}, or give --api-key or --api-key-env. "
            "For a local server that needs none, any value will do."
        )
    if not (key.isascii() and key.isprintable()):
        raise UsageError("The key holds a line break or a non-ASCII character. Copy it again.")
    return key


def _url(options: Options, provider: str) -> str:
    url = (options.base_url or _variable(f"{provider.upper()}_BASE_URL")).strip()
    url = url.rstrip("/") or _DEFAULT_URLS[provider]
    try:
        parts = urlsplit(url)
        valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        valid = False
    if not valid:
        shown = brief(redaction.public_url(url))
        raise UsageError(f"The base URL {shown} is not of the form http(s)://host[:port][/path].")
    # Anthropic's client adds /v1 itself.
    return url.removesuffix("/v1") if provider == "anthropic" else url


@dataclass(frozen=True)
class Endpoint:
    """A model and the way to it."""

    prefix: str
    name: str
    url: str = field(repr=False)
    key: str = field(repr=False)

    @property
    def provider(self) -> str:
        """Whose SDK speaks this protocol."""
        return _PROVIDERS[self.prefix]

    @classmethod
    def from_options(cls, options: Options) -> Self:
        """Read the options and the environment. Raises `UsageError` for what is missing."""
        prefix, _, name = (options.model or "").strip().partition(":")
        prefix = prefix.lower()
        if prefix not in _PROVIDERS or not name:
            forms = ", ".join(f"{known}:NAME" for known in _PROVIDERS)
            if options.model:
                raise UsageError(f"The model {brief(options.model)} needs a prefix: {forms}.")
            raise UsageError(
                f"The api planner needs --model, as one of: {forms}. "
                "With no key, try --planner flash --perception sim."
            )
        provider = _PROVIDERS[prefix]
        return cls(prefix, name, _url(options, provider), _key(options, provider))
