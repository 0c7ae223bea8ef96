"""`ClaudeCodePlanner`, which checks its options without importing the Claude Agent SDK."""

from pathlib import Path

from rpent_nb.config.model_endpoint import ModelEndpoint
from rpent_nb.config.options import Options
from rpent_nb.planners.agent.planner import AgentPlanner
from rpent_nb.planners.claude_code.options import ClaudeCliOptions
from rpent_nb.planners.common.llm_defaults import ONLINE_OPTIONS, refuse_prefix
from rpent_nb.runner.planner_toolkit import PlannerToolkit
from rpent_nb.runner.prompts import PromptBundle


class ClaudeCodePlanner(AgentPlanner):
    """Runs Claude Code with our prompts and tools in place of its own.

    In code mode it also keeps its built-in Read, Glob and Grep tools, confined to the workspace.
    """

    declared_options = ClaudeCliOptions
    reads = ONLINE_OPTIONS | set(ClaudeCliOptions.model_fields)
    packages = ("claude-agent-sdk", "mcp", "genai-prices")
    conversation = f"{__package__}.conversation"

    def access(self, options: Options) -> ModelEndpoint:
        return ModelEndpoint.read(options, "anthropic", default_model="sonnet")

    def check(self, options: Options) -> None:
        refuse_prefix("claude_code", options.model)
        self.access(options).validate(needs_key=options.api_key_env is not None)

    async def run(
        self, *, prompt_bundle: PromptBundle, toolkit: PlannerToolkit, output_dir: Path
    ) -> None:
        access = self.access(toolkit.options)
        await self._load().converse(access, prompt_bundle, toolkit, output_dir)
