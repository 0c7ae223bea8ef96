"""The `claude_code` planner: Claude Code, through the Claude Agent SDK."""

from rpent_nb.config.model_endpoint import ModelEndpoint
from rpent_nb.config.options import Options
from rpent_nb.planners.agent.planner import AgentPlanner
from rpent_nb.planners.common.llm_defaults import ONLINE_OPTIONS, refuse_prefix

__all__ = ["ClaudeCodePlanner"]


class ClaudeCodePlanner(AgentPlanner):
    """Claude Code with our prompts and tools, and of its own only those that read a workspace."""

    reads = ONLINE_OPTIONS | {"claude_code_max_budget_usd", "claude_cli"}
    packages = ("claude-agent-sdk", "mcp", "genai-prices")
    conversation = f"{__name__}.conversation"

    def access(self, options: Options) -> ModelEndpoint:
        return ModelEndpoint.read(options, "anthropic", default_model="sonnet")

    def check(self, options: Options) -> None:
        refuse_prefix("claude_code", options.model)
        self.access(options).validate(needs_key=options.api_key_env is not None)
