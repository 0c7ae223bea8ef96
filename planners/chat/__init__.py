"""The `chat` planner: a plain Chat Completions loop, which adds nothing of its own."""

import importlib
from pathlib import Path

from rpent_nb.access import Access
from rpent_nb.errors import ConfigError
from rpent_nb.options import Options
from rpent_nb.planner import Planner
from rpent_nb.planner_toolkit import PlannerToolkit
from rpent_nb.planners.online import ONLINE_OPTIONS, refuse_prefix
from rpent_nb.prompt_bundle import PromptBundle

__all__ = ["ChatPlanner"]

_OWN = {"temperature", *(name for name in Options.model_fields if name.startswith("openai_"))}


class ChatPlanner(Planner):
    """Sends the prompts, the tools and the whole conversation, and the fields that flags give."""

    reads = ONLINE_OPTIONS - {"reasoning_effort"} | _OWN
    packages = ("openai", "genai-prices")

    def access(self, options: Options) -> Access:
        return Access.read(options, "openai")

    def check(self, options: Options) -> None:
        if not options.model:
            raise ConfigError("The chat planner needs --model, as its endpoint knows it.")
        refuse_prefix("chat", options.model)
        access = self.access(options)
        access.validate(needs_key=options.api_key_env is not None or not access.url)

    def warm_up(self) -> None:
        importlib.import_module(f"{__name__}.conversation")

    async def run(
        self, *, prompt_bundle: PromptBundle, toolkit: PlannerToolkit, output_dir: Path
    ) -> None:
        from rpent_nb.planners.chat.conversation import converse

        await converse(self.access(toolkit.options), prompt_bundle, toolkit)

    async def ping(self, options: Options) -> str:
        from rpent_nb.planners.chat.conversation import ping

        return await ping(self.access(options), options)
