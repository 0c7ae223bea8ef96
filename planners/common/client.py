"""The part of asking a model that is the same in all three protocols."""

import abc
import importlib
import json
import re
from typing import Any, ClassVar, Self

import httpx2

from rpent_nb._util.sanitize import to_jsonable
from rpent_nb.config.model_endpoint import proxy_for
from rpent_nb.config.options import Options
from rpent_nb.errors import ConfigError, format_error
from rpent_nb.planners.common.conversation import Conversation, RequestLimits
from rpent_nb.planners.common.faults import (
    ProviderFailure,
    RequestFailedError,
    classify,
    network_failure,
)
from rpent_nb.planners.common.llm_defaults import Json
from rpent_nb.planners.common.model_rules import Sampling
from rpent_nb.planners.common.ollama import TRUNCATION_WARNING, TruncationDetector, is_ollama
from rpent_nb.planners.common.replies import ModelReply
from rpent_nb.planners.common.usage import read_usage

_CONNECT_S = 30
_SHORTEST_TIMEOUT_S = 600
_SECONDS_PER_TOKEN = 3600 / 128_000  # The slowest pace that Anthropic's SDK allows for.
_NOT_TAKEN = r"(unsupported|not supported|does not support|deprecated|not permitted|unknown)"
_SETTING_NAMES = {"temperature": "temperature", "reasoning_effort": "reasoning.effort|thinking"}


def http_transport(url: str, **settings: Any) -> httpx2.AsyncHTTPTransport:
    """A transport that goes through the environment's proxy, unless `url` is on this machine."""
    try:
        return httpx2.AsyncHTTPTransport(proxy=proxy_for(url), **settings)
    except (ValueError, httpx2.InvalidURL) as error:
        raise ConfigError(
            "The proxy in http_proxy, https_proxy or all_proxy can't be used: its address must "
            "begin with http://, https:// or socks5://."
        ) from error


class ModelClient(abc.ABC):
    """Asks one model, through its provider's SDK. A subclass writes and reads one protocol.

    Requests and replies are plain JSON, so that a reply goes back with every field it came with.

    Attributes:
        provider: Whose SDK and price list apply.
        path: That of the endpoint, after the base URL.
        sampling: The effort and the temperature that are sent.
        warnings: What the replies so far show to be wrong with the server.
    """

    provider: ClassVar[str]
    path: ClassVar[str]

    def __init__(self, url: str, key: str | None, model: str, options: Options) -> None:
        self.url, self.model, self._key, self._options = url, model, key, options
        self.sampling = Sampling(model, options.reasoning_effort, options.temperature)
        self.max_tokens = options.max_tokens
        self.timeout_s = max(_SHORTEST_TIMEOUT_S, options.max_tokens * _SECONDS_PER_TOKEN)
        self.warnings: list[str] = []
        self._truncation = TruncationDetector()

    def limits(self) -> RequestLimits:
        """What is known beforehand of the most that one request may hold."""
        return RequestLimits()

    async def ask(self, conversation: Conversation) -> ModelReply:
        """Send a conversation once, and read the reply.

        Raises:
            RequestFailedError: If no usable reply came.
        """
        body = await self._post(self._write(conversation))
        if body.get("error"):
            raise RequestFailedError(classify(None, body))
        try:
            reply = self._read(body, conversation)
        except (LookupError, TypeError, AttributeError) as error:
            failure = classify(None, body)
            if not body.keys() & {"message", "detail"}:
                failure = ProviderFailure(
                    "passing", f"its reply is malformed ({format_error(error)})"
                )
            raise RequestFailedError(failure) from error
        reply.usage = read_usage(body.get("usage"), reply.model, self.provider, self.url)
        if is_ollama(self.url, body) and self._truncation.check(conversation, reply.usage.tokens):
            self.warnings = [TRUNCATION_WARNING]
        return reply

    def adapt(self, failure: ProviderFailure) -> str | None:
        """Learn a server's rule from its complaint.

        Returns:
            What will be done differently, or None if sending the request again would not help.
        """
        text = failure.message.lower()
        for option, name in _SETTING_NAMES.items():
            is_named = re.search(name, text) and re.search(_NOT_TAKEN, text)
            if is_named and getattr(self.sampling, option) is not None:
                self.sampling.replace(option, None, f"refused it: {failure.message.rstrip('.')}")
                return f"leaving out {option}"
        return None

    @abc.abstractmethod
    def _write(self, conversation: Conversation) -> Json:
        """The request's body."""

    @abc.abstractmethod
    def _read(self, body: Json, conversation: Conversation) -> ModelReply:
        """Read a reply's body. Its usage is read elsewhere."""

    def _headers(self) -> dict[str, str]:
        return {}

    def _served_model(self, body: Json) -> str:
        return str(body.get("model") or self.model)

    async def _post(self, body: Json) -> Json:
        try:
            response = await self._client.post(
                self.path, body=body, cast_to=httpx2.Response, options={"headers": self._headers()}
            )
        except self._sdk.APIStatusError as error:
            refused = error.response
            failure = classify(refused.status_code, refused.text, refused.headers)
            raise RequestFailedError(failure) from error
        except self._sdk.APIConnectionError as error:
            cause = str(error.__cause__ or "") or error
            raise RequestFailedError(network_failure(cause)) from error
        try:
            reply = to_jsonable(json.loads(response.content))
        except (ValueError, RecursionError):
            reply = None
        if not isinstance(reply, dict):
            raise RequestFailedError(classify(None, response.text or "its reply is empty"))
        return reply

    async def __aenter__(self) -> Self:
        self._sdk: Any = importlib.import_module(self.provider)
        kind = self._sdk.AsyncAnthropic if self.provider == "anthropic" else self._sdk.AsyncOpenAI
        self._client = kind(
            api_key=self._key or "EMPTY",
            base_url=self.url,
            timeout=httpx2.Timeout(self.timeout_s, connect=min(self.timeout_s, _CONNECT_S)),
            max_retries=0,  # The SDK would wait on the run's clock, and retry a spent quota.
            http_client=httpx2.AsyncClient(
                transport=http_transport(self.url), follow_redirects=True
            ),
        )
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._client.close()
