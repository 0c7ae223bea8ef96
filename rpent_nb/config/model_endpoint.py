"""Which model a planner asks, where, and with what key."""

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
    """A planner's way to its model. None leaves the choice to its backend.

    Attributes:
        url_variable: The environment variable that the address is read from, unless it is given.
        key_variable: The same, for the key.
    """

    model: str | None
    url: str | None = field(default=None, repr=False)
    key: str | None = field(default=None, repr=False)
    url_variable: str | None = None
    key_variable: str | None = None

    @classmethod
    def read(cls, options: Options, provider: str, default_model: str | None = None) -> Self:
        """Read the options, and then `PROVIDER_BASE_URL` and `PROVIDER_API_KEY`."""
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
        """Raise `ConfigError` if the address or the key won't do."""
        if self.url and not _is_address(self.url):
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
    """Whether an address is on this machine."""
    host = (urlsplit(url).hostname or "").rstrip(".")
    try:
        address = ipaddress.ip_address(host)
    except ValueError:
        return host.rpartition(".")[2] == "localhost"
    return address.is_loopback or address.is_unspecified


def proxy_for(url: str) -> str | None:
    """The proxy that the environment names for an address. One on this machine never has any."""
    parts, proxies = urlsplit(url), urllib.request.getproxies()
    proxy = proxies.get(parts.scheme) or proxies.get("all")
    if not proxy or is_local(url) or urllib.request.proxy_bypass(parts.netloc.rpartition("@")[2]):
        return None
    # Desktops write socks:// for SOCKS 5.
    return re.sub("^socks://", "socks5://", proxy) if "://" in proxy else f"http://{proxy}"


def _is_address(url: str) -> bool:
    try:
        parts = urlsplit(url)
        return parts.scheme in ("http", "https") and bool(parts.hostname) and parts.port != 0
    except ValueError:
        return False
