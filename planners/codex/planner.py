"""`CodexPlanner`, which checks its options without importing the Codex SDK."""

from collections.abc import Mapping
from typing import ClassVar

from rpent_nb.config.model_endpoint import ModelEndpoint
from rpent_nb.config.options import Options
from rpent_nb.errors import ConfigError
from rpent_nb.planners.agent.planner import AgentPlanner
from rpent_nb.planners.codex import home
from rpent_nb.planners.codex.options import CodexOptions
from rpent_nb.planners.common.llm_defaults import ONLINE_OPTIONS, refuse_prefix


class CodexPlanner(AgentPlanner):
    """Runs Codex with our prompts and tools in place of its own.

    In code mode it also keeps its built-in shell, confined to the workspace.
    """

    declared_options = CodexOptions
    reads = ONLINE_OPTIONS | set(CodexOptions.model_fields)
    packages = ("openai-codex", "mcp", "genai-prices")
    variables: ClassVar[Mapping[str, str]] = {
        "model": "CODEX_MODEL",
        "max_retries": "PYRUALEAN_CODEX_RETRIES",
        "planner_timeout_s": "CODEX_TIMEOUT_S",
    }
    conversation = f"{__package__}.conversation"

    def access(self, options: Options) -> ModelEndpoint:
        return ModelEndpoint.read(options, "codex")

    def check(self, options: Options) -> None:
        refuse_prefix("codex", options.model)
        access = self.access(options)
        access.validate(needs_key=options.api_key_env is not None)
        codex_options = options.group(CodexOptions)
        window = codex_options.codex_model_context_window
        limit = codex_options.codex_auto_compact_token_limit
        if window and limit and limit >= window:
            raise ConfigError(
                f"The compaction limit, {limit} (CODEX_AUTO_COMPACT_TOKEN_LIMIT), must be below "
                f"the context window, {window} (CODEX_MODEL_CONTEXT_WINDOW)."
            )
        home.require_credentials(access, options)
