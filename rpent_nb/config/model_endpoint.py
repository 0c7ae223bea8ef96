"""The model that a planner calls, with its server's address, its API key and any proxy."""

import ipaddress
import os
import re
import urllib.request
from dataclasses import dataclass, field
from typing import Self
from urllib.parse import urlsplit

from rpent_nb._util.redaction import public_url
from rpent_nb.config.options import Options
from rpent_nb.errors import ConfigError, short_repr


@dataclass(frozen=True)
class ModelEndpoint:
    """The model name, server address and API key that a planner uses.

    A value of None leaves the choice to the planner's backend. `repr` shows neither the address nor
    the key.

    Attributes:
        model: The model's name.
        url: The server's base URL.
        key: The API key.
        url_variable: The environment variable that supplies `url` if `--base-url` is not given.
        key_variable: The environment variable that supplies `key` if `--api-key` is not given.
    """

    model: str | None
    url: str | None = field(default=None, repr=False)
    key: str | None = field(default=None, repr=False)
    url_variable: str | None = None
    key_variable: str | None = None

    @classmethod
    def read(cls, options: Options, provider: str, default_model: str | None = None) -> Self:
        """Build an endpoint from the options, falling back on environment variables.

        Args:
            options: Its `model`, `base_url`, `api_key` and `api_key_env` are used.
            provider: The prefix of the variables. With `"openai"`, they are `OPENAI_BASE_URL` and
                `OPENAI_API_KEY`.
            default_model: The model to use if the options name none.

        Returns:
            The endpoint. Call `validate` to check its address and key.

        Raises:
            ConfigError: If `api_key_env` is not a valid variable name.
        """
        url_variable = f"{provider.upper()}_BASE_URL"
        key_variable = options.api_key_env or f"{provider.upper()}_API_KEY"
        if not re.fullmatch(r"[A-Za-z_]\w*", key_variable):  # It may be a key: don't quote it.
            raise ConfigError(
                "--api-key-env takes the name of a variable. For a key, use --api-key."
            )
        url = options.base_url or os.environ.get(url_variable, "")
        key = options.api_key.get_secret_value() if options.api_key else os.getenv(key_variable, "")
        model = (options.model or "").strip() or default_model
        return cls(
            model, url.strip().rstrip("/") or None, key.strip() or None, url_variable, key_variable
        )

    def validate(self, *, needs_key: bool) -> None:
        """Check the form of the address and the key, without contacting the server.

        Args:
            needs_key: Whether a missing key is an error.

        Raises:
            ConfigError: If the address is not an HTTP(S) URL, a needed key is missing, or the key
                is not printable ASCII.
        """
        if self.url and not _is_http_url(self.url):
            shown = short_repr(public_url(self.url))
            raise ConfigError(
                f"The base URL {shown} is not of the form http(s)://host[:port][/path]."
            )
        if needs_key and not self.key:
            raise ConfigError(
                f"No key for {self.model or 'the model'}: set {self.key_variable}, or give "
                "--api-key or --api-key-env. If a local server needs none, any value will do.",
                "missing_api_key",
            )
        if self.key and not (self.key.isascii() and self.key.isprintable()):
            raise ConfigError("The key holds a line break or a non-ASCII character. Copy it again.")


def is_local(url: str) -> bool:
    """Return whether a URL points at this machine."""
    host = (urlsplit(url).hostname or "").rstrip(".")
    try:
        address = ipaddress.ip_address(host)
    except ValueError:
        return host.rpartition(".")[2] == "localhost"
    return address.is_loopback or address.is_unspecified


def proxy_for(url: str) -> str | None:
    """Return the proxy that the environment sets for a URL, or None. Local URLs never use one."""
    parts, proxies = urlsplit(url), urllib.request.getproxies()
    proxy = proxies.get(parts.scheme) or proxies.get("all")
    if not proxy or is_local(url) or urllib.request.proxy_bypass(parts.netloc.rpartition("@")[2]):
        return None
    # Desktop proxy settings write socks:// where HTTP clients expect socks5://.
    return re.sub("^socks://", "socks5://", proxy) if "://" in proxy else f"http://{proxy}"


def _is_http_url(url: str) -> bool:
    try:
        parts = urlsplit(url)
        return parts.scheme in ("http", "https") and bool(parts.hostname) and parts.port != 0
    except ValueError:
        return False
