"""`ChatPlanner`, which runs the tool loop against a Chat Completions server."""

import importlib
from collections.abc import Mapping
from pathlib import Path
from typing import ClassVar

from rpent_nb.config.model_endpoint import ModelEndpoint
from rpent_nb.config.options import Options
from rpent_nb.errors import ConfigError
from rpent_nb.planners.chat.options import ChatOptions
from rpent_nb.planners.common import loop, model_rules
from rpent_nb.planners.common.chat_completions import ChatCompletionsClient
from rpent_nb.planners.common.llm_defaults import (
    DEFAULT_URLS,
    ONLINE_OPTIONS,
    PING_TOKENS,
    refuse_prefix,
)
from rpent_nb.planners.common.replies import Nudges
from rpent_nb.planners.common.retries import Retries
from rpent_nb.runner.planner import Planner
from rpent_nb.runner.planner_toolkit import PlannerToolkit
from rpent_nb.runner.prompts import PromptBundle


class ChatPlanner(Planner):
    """Asks a model for tool calls through Chat Completions, until the run ends.

    Each request holds the prompts, the tools, the whole conversation, and the fields that the
    options set. `--model` is the name that the server knows, with no provider prefix.
    """

    declared_options = ChatOptions
    reads = (
        ONLINE_OPTIONS - {"reasoning_effort"}
        | {"max_images", "temperature"}
        | set(ChatOptions.model_fields)
    )
    packages = ("pydantic-ai-slim", "openai", "genai-prices")
    resumes_conversation = True
    variables: ClassVar[Mapping[str, str]] = {"max_retries": "PYRUALEAN_OPENAI_RETRIES"}

    def access(self, options: Options) -> ModelEndpoint:
        return ModelEndpoint.read(options, "openai")

    def check(self, options: Options) -> None:
        if not options.model:
            raise ConfigError("The chat planner needs --model, as its endpoint knows it.")
        refuse_prefix("chat", options.model)
        access = self.access(options)
        access.validate(needs_key=options.api_key_env is not None or not access.url)
        self._model = access.model or ""
        # Check only OpenAI's own server, because a gateway may translate the requests.
        if access.url in (None, DEFAULT_URLS["openai"]) and options.policy_mode != "generate":
            effort = (options.group(ChatOptions).openai_extra_body or {}).get("reasoning_effort")
            model_rules.require_chat_tools(self._model, "none" if effort == "none" else None)

    def warm_up(self) -> None:
        importlib.import_module("openai")
        model_rules.load_profile(self._model)

    async def run(
        self, *, prompt_bundle: PromptBundle, toolkit: PlannerToolkit, output_dir: Path
    ) -> None:
        client = self._client(toolkit.options)
        retries = Retries(toolkit, client.url, always_waits=True)
        nudges = Nudges(toolkit, toolkit.options.group(ChatOptions).openai_nudges)
        await loop.ToolLoop(client, toolkit, "", retries, nudges).run(prompt_bundle)

    async def ping(self, options: Options) -> str:
        client = self._client(options)
        client.max_tokens = PING_TOKENS
        return await loop.ping(client)

    def _client(self, options: Options) -> ChatCompletionsClient:
        access = self.access(options)
        url = access.url or DEFAULT_URLS["openai"]
        client = ChatCompletionsClient(url, access.key, access.model or "", options)
        chat_options = options.group(ChatOptions)
        client.max_tokens = chat_options.openai_max_tokens
        client.timeout_s = chat_options.openai_timeout_s
        client.tool_choice = chat_options.openai_tool_choice
        client.extra_body = chat_options.openai_extra_body or {}
        return client
