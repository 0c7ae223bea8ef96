"""Which model to ask, in which protocol. Working this out imports no SDK."""

from dataclasses import dataclass, field
from typing import Self

from rpent_nb.config.model_endpoint import ModelEndpoint
from rpent_nb.config.options import Options
from rpent_nb.errors import ConfigError, short_repr
from rpent_nb.planners.common.llm_defaults import DEFAULT_URLS, PROVIDERS


def _split(options: Options) -> tuple[str, str]:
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
    """The address and key of the provider that the model's prefix names."""
    return ModelEndpoint.read(options, PROVIDERS[_split(options)[0]])


@dataclass(frozen=True)
class Endpoint:
    """A model and the way to it."""

    prefix: str
    name: str
    url: str = field(repr=False)
    key: str | None = field(repr=False)

    @property
    def provider(self) -> str:
        """Whose SDK speaks this protocol."""
        return PROVIDERS[self.prefix]

    @classmethod
    def from_options(cls, options: Options) -> Self:
        """Read the options and the environment. Raises `ConfigError` for what is missing."""
        (prefix, name), access = _split(options), read_access(options)
        access.validate(needs_key=True)
        url = access.url or DEFAULT_URLS[PROVIDERS[prefix]]
        # Anthropic's client adds /v1 itself.
        return cls(
            prefix, name, url.removesuffix("/v1") if prefix == "anthropic" else url, access.key
        )
