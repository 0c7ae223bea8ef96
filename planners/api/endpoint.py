"""Resolve the `api` planner's options to a model, protocol, URL and key, importing no SDK."""

import os
from dataclasses import dataclass, field, replace
from typing import Self
from urllib.parse import urlsplit

from rpent_nb.config.model_endpoint import ModelEndpoint
from rpent_nb.config.options import Options
from rpent_nb.errors import ConfigError, short_repr
from rpent_nb.planners.common.llm_defaults import DEFAULT_URLS, PROVIDERS

_GOOGLE = "google"
_GOOGLE_URL = "https://generativelanguage.googleapis.com"
# What leads from an address of Gemini's own API to its Chat Completions, by that address's path.
_TO_GOOGLE_CHAT = {"": "/v1beta/openai", "/v1beta": "/openai"}


def _split_model(options: Options) -> tuple[str, str]:
    """Split `--model` into its protocol prefix and the model's name."""
    forms = ", ".join(f"{known}:NAME" for known in PROVIDERS)
    if not options.model:
        raise ConfigError(
            f"The api planner needs --model, as one of: {forms}. With no key, try --planner flash."
        )
    prefix, _, name = options.model.strip().partition(":")
    if prefix.lower() not in PROVIDERS or not name:
        message = f"The model {short_repr(options.model)} needs a prefix: {forms}."
        raise ConfigError(message, "unsupported_provider")
    return prefix.lower(), name


def read_access(options: Options) -> ModelEndpoint:
    """Return the URL and key of the provider that the prefix of `--model` names.

    Raises:
        ConfigError: If the model is missing, or has no known prefix.
    """
    prefix = _split_model(options)[0]
    if prefix != _GOOGLE:
        return ModelEndpoint.read(options, PROVIDERS[prefix])
    access = ModelEndpoint.read(options, "gemini")
    key = os.environ.get("GOOGLE_API_KEY", "").strip()  # It wins, as in Google's SDK.
    if key and not (options.api_key or options.api_key_env):
        return replace(access, key=key, key_variable="GOOGLE_API_KEY")
    return access


@dataclass(frozen=True)
class Endpoint:
    """A model, and how to reach it.

    Attributes:
        prefix: The protocol: `anthropic`, `openai` or `openai-chat`.
        name: The model's name, without the prefix.
        url: The base URL, as the provider's SDK expects it.
        key: The API key, if there is one.
    """

    prefix: str
    name: str
    url: str = field(repr=False)
    key: str | None = field(repr=False)

    @property
    def provider(self) -> str:
        """The name of the SDK that implements this protocol."""
        return PROVIDERS[self.prefix]

    @classmethod
    def from_options(cls, options: Options) -> Self:
        """Build the endpoint from the options and the environment variables.

        Raises:
            ConfigError: If the model, its prefix or a required key is missing.
        """
        prefix, name = _split_model(options)
        access = read_access(options)
        access.validate(needs_key=True)
        if prefix == _GOOGLE:
            url = access.url or _GOOGLE_URL
            url += _TO_GOOGLE_CHAT.get(urlsplit(url).path, "")
            return cls("openai-chat", name, url, access.key)
        url = access.url or DEFAULT_URLS[PROVIDERS[prefix]]
        if prefix == "anthropic":
            url = url.removesuffix("/v1")  # Anthropic's client adds it.
        return cls(prefix, name, url, access.key)
