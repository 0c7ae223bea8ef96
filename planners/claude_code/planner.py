"""`ClaudeCodePlanner`: its options, its checks and how it runs."""

from rpent_nb.config.model_endpoint import ModelEndpoint
from rpent_nb.config.options import Options
from rpent_nb.planners.agent.planner import AgentPlanner
from rpent_nb.planners.claude_code.options import ClaudeCliOptions
from rpent_nb.planners.common.llm_defaults import ONLINE_OPTIONS, refuse_prefix


class ClaudeCodePlanner(AgentPlanner):
    """Claude Code with our prompts and tools, and of its own only those that read a workspace."""

    declared_options = ClaudeCliOptions
    reads = ONLINE_OPTIONS | set(ClaudeCliOptions.model_fields)
    packages = ("claude-agent-sdk", "mcp", "genai-prices")
    conversation = f"{__package__}.conversation"

    def access(self, options: Options) -> ModelEndpoint:
        return ModelEndpoint.read(options, "anthropic", default_model="sonnet")

    def check(self, options: Options) -> None:
        refuse_prefix("claude_code", options.model)
        self.access(options).validate(needs_key=options.api_key_env is not None)
