"""The base of the Messages, Responses and Chat Completions clients: HTTP, errors and usage."""

import abc
import importlib
import json
import re
from typing import Any, ClassVar, Self

import httpx2

from rpent_nb._util.sanitize import MAX_REPLY_DEPTH, to_jsonable
from rpent_nb._util.tls import tls_context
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

_CONNECT_TIMEOUT_S = 30
_SHORTEST_TIMEOUT_S = 600
_SECONDS_PER_TOKEN = 3600 / 128_000  # The slowest pace that Anthropic's SDK allows for.
_UNSUPPORTED_PATTERN = (
    r"(unsupported|not supported|does not support|deprecated|not permitted|unknown)"
)
_SETTING_PATTERNS = {"temperature": "temperature", "reasoning_effort": "reasoning.effort|thinking"}


def http_transport(url: str, **settings: Any) -> httpx2.AsyncHTTPTransport:
    """Return an HTTP transport that uses the environment's proxy, unless `url` is local.

    Args:
        url: The server that the transport will connect to.
        **settings: Passed on to `httpx2.AsyncHTTPTransport`.

    Raises:
        ConfigError: If the proxy's address is not usable.
    """
    try:
        return httpx2.AsyncHTTPTransport(verify=tls_context(), proxy=proxy_for(url), **settings)
    except (ValueError, httpx2.InvalidURL) as error:
        raise ConfigError(
            "The proxy in http_proxy, https_proxy or all_proxy can't be used: its address must "
            "begin with http://, https:// or socks5://."
        ) from error


class ModelClient(abc.ABC):
    """Sends requests to one model through its provider's SDK. Use it with `async with`.

    A subclass serializes and parses one protocol. Requests and replies stay plain JSON, so that a
    reply can be sent back with every field that it came with.

    Args:
        url: The server's base URL.
        key: The API key, or None if the server needs none.
        model: The model's name, without a provider prefix.
        options: The run's options.

    Attributes:
        provider: The name of the SDK module, which also selects the price list.
        path: The endpoint's path, relative to the base URL.
        sampling: The reasoning effort and temperature that are sent.
        max_tokens: The most output tokens in one reply. For Chat Completions, 0 means no limit.
        timeout_s: How long one request may take.
        warnings: Problems with the server that the replies so far have revealed.
    """

    provider: ClassVar[str]
    path: ClassVar[str]

    def __init__(self, url: str, key: str | None, model: str, options: Options) -> None:
        self.url = url
        self.model = model
        self._key = key
        self._options = options
        self.sampling = Sampling(model, options.reasoning_effort, options.temperature)
        self.max_tokens = options.max_tokens
        self.timeout_s = max(_SHORTEST_TIMEOUT_S, options.max_tokens * _SECONDS_PER_TOKEN)
        self.warnings: list[str] = []
        self._truncation = TruncationDetector()

    def limits(self) -> RequestLimits:
        """Return the limits on a request's size that are known before any is sent."""
        return RequestLimits()

    async def ask(self, conversation: Conversation) -> ModelReply:
        """Send the conversation once, with no retry, and return the parsed reply.

        Raises:
            RequestFailedError: If the request failed, or the reply is malformed.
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
        """Change later requests to avoid the error that the server reported, if possible.

        Returns:
            A description of the change for the log, or None if no change would help.
        """
        text = failure.message.lower()
        for option, pattern in _SETTING_PATTERNS.items():
            is_rejected = re.search(pattern, text) and re.search(_UNSUPPORTED_PATTERN, text)
            if is_rejected and getattr(self.sampling, option) is not None:
                self.sampling.replace(option, None, f"refused it: {failure.message.rstrip('.')}")
                return f"leaving out {option}"
        return None

    @abc.abstractmethod
    def _write(self, conversation: Conversation) -> Json:
        """Return the request body for a conversation."""

    @abc.abstractmethod
    def _read(self, body: Json, conversation: Conversation) -> ModelReply:
        """Parse a response body, except for its usage, which `ask` fills in."""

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
            rejection = error.response
            failure = classify(rejection.status_code, rejection.text, rejection.headers)
            raise RequestFailedError(failure) from error
        except self._sdk.APIConnectionError as error:
            cause = str(error.__cause__ or "") or error
            raise RequestFailedError(network_failure(cause)) from error
        try:
            reply = to_jsonable(json.loads(response.content), MAX_REPLY_DEPTH)
        except (ValueError, RecursionError):
            reply = None
        if not isinstance(reply, dict):
            raise RequestFailedError(classify(None, response.text or "its reply is empty"))
        return reply

    async def __aenter__(self) -> Self:
        self._sdk: Any = importlib.import_module(self.provider)
        client_class = (
            self._sdk.AsyncAnthropic if self.provider == "anthropic" else self._sdk.AsyncOpenAI
        )
        self._client = client_class(
            api_key=self._key or "EMPTY",
            base_url=self.url,
            timeout=httpx2.Timeout(self.timeout_s, connect=min(self.timeout_s, _CONNECT_TIMEOUT_S)),
            # The SDK's own retries would count against the run's time limit, and would retry an
            # exhausted quota.
            max_retries=0,
            http_client=httpx2.AsyncClient(
                transport=http_transport(self.url), follow_redirects=True
            ),
        )
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._client.close()
