"""The base class of the planners that drive an agent SDK."""

import importlib
from pathlib import Path
from types import ModuleType
from typing import ClassVar

from rpent_nb.config.options import Options
from rpent_nb.errors import SetupError
from rpent_nb.runner.planner import Planner
from rpent_nb.runner.planner_toolkit import PlannerToolkit
from rpent_nb.runner.prompts import PromptBundle

LONGEST_CALL_S = 20 * 24 * 3600
"""How long an agent waits for a tool result: 20 days, which fits a 32-bit millisecond timer."""


class AgentPlanner(Planner):
    """A planner that delegates to a module which is imported late, because it imports the SDK.

    Attributes:
        conversation: That module's full name. It must define the coroutines `converse(access,
            prompts, toolkit)` and `ping(access, options)`, unless their callers are overridden.
    """

    conversation: ClassVar[str]
    wind_down_s = 10
    ping_timeout_s = 90
    resumes_conversation = True
    memory_mb = 200  # Claude Code and Codex each have 150 MB resident after a few turns.

    def warm_up(self) -> None:
        self._load()

    async def run(
        self, *, prompt_bundle: PromptBundle, toolkit: PlannerToolkit, output_dir: Path
    ) -> None:
        await self._load().converse(self.access(toolkit.options), prompt_bundle, toolkit)

    async def ping(self, options: Options) -> str:
        return await self._load().ping(self.access(options), options)

    def _load(self) -> ModuleType:
        try:
            return importlib.import_module(self.conversation)
        except ImportError as error:
            raise SetupError(f"{error}. Run: pip install {' '.join(self.packages)}") from error
