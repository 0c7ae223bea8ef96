"""The `api` planner: a model behind the Anthropic or OpenAI API, through pydantic-ai."""

import importlib
from pathlib import Path

from rpent_nb.access import Access
from rpent_nb.options import Options
from rpent_nb.planner import Planner
from rpent_nb.planner_toolkit import PlannerToolkit
from rpent_nb.planners.api.endpoint import Endpoint, read_access
from rpent_nb.planners.online import ONLINE_OPTIONS, PING_TOKENS
from rpent_nb.planners.rate_limit import RateLimit
from rpent_nb.prompt_bundle import PromptBundle

__all__ = ["ApiPlanner"]


class ApiPlanner(Planner):
    """Asks a model for tool calls until it finishes."""

    reads = ONLINE_OPTIONS | {"max_tokens", "temperature"}
    packages = ("pydantic-ai-slim", "anthropic", "openai", "genai-prices")

    def access(self, options: Options) -> Access:
        return read_access(options)

    def check(self, options: Options) -> None:
        self._endpoint = Endpoint.from_options(options)

    def warm_up(self) -> None:
        importlib.import_module(f"{__name__}.conversation")
        importlib.import_module(f"pydantic_ai.models.{self._endpoint.provider}")

    async def run(
        self, *, prompt_bundle: PromptBundle, toolkit: PlannerToolkit, output_dir: Path
    ) -> None:
        from rpent_nb.planners.api.conversation import converse
        from rpent_nb.planners.api.models import connect

        limit = RateLimit(toolkit)
        async with connect(self._endpoint, toolkit.options, limit) as model:
            await converse(model, prompt_bundle, toolkit, limit)

    async def ping(self, options: Options) -> str:
        from rpent_nb.planners.api.conversation import ping
        from rpent_nb.planners.api.models import connect

        least = options.model_copy(update={"max_tokens": PING_TOKENS})
        async with connect(self._endpoint, least) as model:
            return await ping(model)
