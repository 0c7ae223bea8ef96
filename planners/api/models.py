"""Make the pydantic-ai model for an endpoint."""

import uuid
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

from pydantic_ai.models import Model
from pydantic_ai.settings import ModelSettings

from rpent_nb.options import Options
from rpent_nb.planners.api.endpoint import Endpoint
from rpent_nb.planners.rate_limit import RateLimit


def _settings(options: Options) -> ModelSettings:
    settings = ModelSettings(max_tokens=options.max_tokens)
    if options.temperature is not None:
        settings["temperature"] = options.temperature
    return settings


@asynccontextmanager
async def connect(
    endpoint: Endpoint, options: Options, limit: RateLimit | None = None
) -> AsyncIterator[Model]:
    """The model, with prompt caching on. Its connections close when the block ends."""
    settings, effort = _settings(options), options.reasoning_effort
    client: dict[str, Any] = {
        "api_key": endpoint.key,
        "base_url": endpoint.url,
        "max_retries": options.max_retries,
    }
    if endpoint.provider == "anthropic":
        from anthropic import AsyncAnthropic, DefaultAsyncHttpxClient
        from pydantic_ai.models.anthropic import AnthropicModel, AnthropicModelSettings
        from pydantic_ai.providers.anthropic import AnthropicProvider

        if effort:
            settings["thinking"] = False if effort == "none" else effort
        # Marks on the blocks themselves, because gateways reject the top-level `cache_control`.
        caching = AnthropicModelSettings(
            anthropic_cache_tool_definitions=True,
            anthropic_cache_instructions=True,
            anthropic_cache_messages=True,
        )
        client["http_client"] = limit and DefaultAsyncHttpxClient(event_hooks=limit.hooks)
        async with AsyncAnthropic(**client) as anthropic:
            provider = AnthropicProvider(anthropic_client=anthropic)
            yield AnthropicModel(endpoint.name, provider=provider, settings=settings | caching)
        return

    from openai import AsyncOpenAI
    from openai import DefaultAsyncHttpxClient as OpenAIHttpClient
    from pydantic_ai.models.openai import (
        OpenAIChatModel,
        OpenAIChatModelSettings,
        OpenAIResponsesModel,
    )
    from pydantic_ai.providers.openai import OpenAIProvider

    if effort:  # The portable `thinking` setting is dropped for models that it doesn't know.
        settings |= OpenAIChatModelSettings(openai_reasoning_effort=effort)
    # OpenAI caches by itself. A key sends a run's requests to the machine that has its prefix; it
    # is left out of Chat Completions, where strict local servers refuse fields they don't know.
    responses = endpoint.prefix == "openai"
    if responses:
        settings |= OpenAIChatModelSettings(openai_prompt_cache_key=f"rpent-{uuid.uuid4().hex}")
    kind = OpenAIResponsesModel if responses else OpenAIChatModel
    client["http_client"] = limit and OpenAIHttpClient(event_hooks=limit.hooks)
    async with AsyncOpenAI(**client) as openai:
        yield kind(endpoint.name, provider=OpenAIProvider(openai_client=openai), settings=settings)
