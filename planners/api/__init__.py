"""The `api` planner: a model behind the Messages, Responses or Chat Completions API."""

import importlib
from pathlib import Path

from rpent_nb.config.model_endpoint import ModelEndpoint
from rpent_nb.config.options import Options
from rpent_nb.planners.api import v1_replies
from rpent_nb.planners.api.endpoint import Endpoint, read_access
from rpent_nb.planners.common import loop, model_rules
from rpent_nb.planners.common.chat_completions import ChatCompletionsClient
from rpent_nb.planners.common.client import ModelClient
from rpent_nb.planners.common.llm_defaults import NUDGES, ONLINE_OPTIONS, PING_TOKENS
from rpent_nb.planners.common.messages_api import MessagesClient
from rpent_nb.planners.common.replies import Nudges
from rpent_nb.planners.common.responses_api import ResponsesClient
from rpent_nb.planners.common.retries import Retries
from rpent_nb.runner.planner import Planner
from rpent_nb.runner.planner_toolkit import PlannerToolkit
from rpent_nb.runner.prompts import PromptBundle

__all__ = ["ApiPlanner"]

_CLIENTS: dict[str, type[ModelClient]] = {
    "anthropic": MessagesClient,
    "openai": ResponsesClient,
    "openai-chat": ChatCompletionsClient,
}


class ApiPlanner(Planner):
    """Asks a model for tool calls over its provider's HTTP API, until the run ends.

    The prefix of `--model` selects the protocol: `anthropic:` for Messages, `openai:` for
    Responses, and `openai-chat:` for Chat Completions.
    """

    reads = ONLINE_OPTIONS | {"max_tokens", "max_images", "temperature"}
    packages = ("pydantic-ai-slim", "anthropic", "openai", "genai-prices")
    resumes_conversation = True

    def access(self, options: Options) -> ModelEndpoint:
        return read_access(options)

    def check(self, options: Options) -> None:
        self._endpoint = Endpoint.from_options(options)
        if self._endpoint.prefix == "openai-chat" and options.policy_mode != "generate":
            model_rules.require_chat_tools(self._endpoint.name, options.reasoning_effort)

    def warm_up(self) -> None:
        importlib.import_module(self._endpoint.provider)
        model_rules.load_profile(self._endpoint.name)

    async def run(
        self, *, prompt_bundle: PromptBundle, toolkit: PlannerToolkit, output_dir: Path
    ) -> None:
        client = self._client(toolkit.options)
        prefix = self._endpoint.prefix
        v1_replies.upgrade(prompt_bundle.history, prefix)
        retries = Retries(toolkit, client.url)
        nudges = Nudges(toolkit, NUDGES)
        await loop.ToolLoop(client, toolkit, f"{prefix}:", retries, nudges).run(prompt_bundle)

    async def ping(self, options: Options) -> str:
        return await loop.ping(self._client(options.model_copy(update={"max_tokens": PING_TOKENS})))

    def _client(self, options: Options) -> ModelClient:
        endpoint = self._endpoint
        return _CLIENTS[endpoint.prefix](endpoint.url, endpoint.key, endpoint.name, options)
