"""One Chat Completions request, and the parts of its reply that matter."""

import json
from collections.abc import Sequence
from typing import Any, Self

import openai
from pydantic import BaseModel, Field, ValidationError, field_validator

from rpent_nb.access import Access
from rpent_nb.errors import PlannerError
from rpent_nb.options import Options
from rpent_nb.planners.online import DEFAULT_URLS, Json
from rpent_nb.planners.rate_limit import RateLimit
from rpent_nb.validation import explain


class Function(BaseModel):
    name: str
    arguments: str = ""

    @field_validator("arguments", mode="before")
    @classmethod
    def _as_text(cls, given: Any) -> str:  # Some servers send the object itself.
        return given if isinstance(given, str) else json.dumps(given or {})


class ToolCall(BaseModel):
    id: str | None = None
    function: Function


class Said(BaseModel):
    content: str | list[Json] | None = None
    tool_calls: list[ToolCall] | None = None

    @property
    def text(self) -> str:
        """The model's words."""
        if isinstance(self.content, list):
            return "".join(str(part.get("text", "")) for part in self.content)
        return self.content or ""


class Choice(BaseModel):
    message: Said
    finish_reason: str | None = None


class Cached(BaseModel):
    cached_tokens: int | None = None


class Used(BaseModel):
    prompt_tokens: int = 0
    completion_tokens: int = 0
    prompt_tokens_details: Cached | None = None


class Completion(BaseModel):
    choices: list[Choice] = Field(min_length=1)
    usage: Used | None = None


def _merged(body: Json, extra: Json) -> Json:
    return {name: value for name, value in (body | extra).items() if value is not None}


class Chat:
    """A connection to an endpoint."""

    def __init__(self, access: Access, options: Options, limit: RateLimit | None = None) -> None:
        self._server, self._limit = access.url or DEFAULT_URLS["openai"], limit
        # OpenAI's own reasoning models refuse the older name, and many servers know no other.
        cap = "max_completion_tokens" if self._server == DEFAULT_URLS["openai"] else "max_tokens"
        self._extra = options.openai_extra_body or {}
        self._fields: Json = {"model": access.model, cap: options.openai_max_tokens}
        self._fields["temperature"] = options.temperature
        self._choice = options.openai_tool_choice
        self._client = openai.AsyncOpenAI(
            api_key=access.key or "EMPTY",
            base_url=self._server,
            timeout=options.openai_timeout_s,
            max_retries=options.max_retries,
            http_client=openai.DefaultAsyncHttpxClient(event_hooks=limit.hooks) if limit else None,
        )

    async def ask(self, messages: Sequence[Json], tools: Sequence[Json] = ()) -> Completion:
        """The model's reply. Raises `PlannerError`."""
        offer = {"tools": tools, "tool_choice": self._choice} if tools else {}
        body = _merged({**self._fields, "messages": messages, **offer}, self._extra)
        while True:
            try:
                text = await self._client.post("/chat/completions", body=body, cast_to=str)
                return Completion.model_validate_json(text)
            except openai.APIStatusError as error:
                status = error.status_code
                if not (self._limit and await self._limit.wait(status)):
                    raise PlannerError.from_status(self._server, status, error.body) from error
            except openai.APIError as error:
                raise PlannerError.from_network(self._server, error) from error
            except ValidationError as error:
                message = f"{self._server} gave no valid reply: {explain(error)}"
                raise PlannerError(message, "provider_error") from error

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._client.close()
