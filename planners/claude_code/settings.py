"""Configure Claude Code so that the model gets our prompts and tools, and nothing else."""

import os
from pathlib import Path

from claude_agent_sdk import ClaudeAgentOptions

from rpent_nb.config.model_endpoint import ModelEndpoint
from rpent_nb.config.options import Options
from rpent_nb.planners.agent.child import loopback_unproxied
from rpent_nb.planners.agent.planner import LONGEST_CALL_S
from rpent_nb.planners.claude_code.options import ClaudeCliOptions

_MAX_MESSAGE_BYTES = 64 * 2**20  # A message holds its images.

_FIXED = {
    # Reminders that it would add between turns, such as of the budget.
    "CLAUDE_CODE_DISABLE_ATTACHMENTS": "1",
    "CLAUDE_CODE_DISABLE_AUTO_MEMORY": "1",
    "CLAUDE_CODE_DISABLE_CLAUDE_MDS": "1",
    "CLAUDE_CODE_DISABLE_CURRENT_DATE": "1",
    "CLAUDE_CODE_DISABLE_ENVIRONMENT_INFO": "1",
    "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
    # Only a streamed reply says where it ends.
    "CLAUDE_CODE_DISABLE_NONSTREAMING_FALLBACK": "1",
    # It would otherwise switch to another model after refusals or faults.
    "CLAUDE_CODE_DISABLE_REFUSAL_FALLBACK": "1",
    "CLAUDE_CODE_NO_MODEL_FALLBACK": "1",
    # A slow call would otherwise go to the background, and the model be asked again.
    "CLAUDE_CODE_DISABLE_BACKGROUND_TASKS": "1",
    "CLAUDE_CODE_MCP_AUTO_BACKGROUND_MS": "0",
    "MCP_TOOL_TIMEOUT": str(LONGEST_CALL_S * 1000),
    "CLAUDE_CODE_MCP_TOOL_IDLE_TIMEOUT": "0",  # A paused call reports no progress.
    "MAX_MCP_OUTPUT_TOKENS": "200000",  # So that no result is cut short.
    "ENABLE_TOOL_SEARCH": "false",
}
_OTHER_CREDENTIALS = ("ANTHROPIC_AUTH_TOKEN", "CLAUDE_CODE_OAUTH_TOKEN")
_OTHER_PROVIDERS = tuple(
    f"CLAUDE_CODE_USE_{name}" for name in ("ANTHROPIC_AWS", "BEDROCK", "FOUNDRY", "VERTEX")
)


def overruled(access: ModelEndpoint, options: Options) -> list[str]:
    """The variables that Claude Code must not see: empty ones, and those that beat our flags."""
    names = ["CLAUDE_AGENT_SDK_MCP_NO_PREFIX"]
    names += [] if access.key else ["ANTHROPIC_API_KEY"]
    names += [] if access.url else ["ANTHROPIC_BASE_URL"]
    names += _OTHER_CREDENTIALS if options.api_key or options.api_key_env else ()
    names += _OTHER_PROVIDERS if options.base_url else ()
    names += ["CLAUDE_CODE_EFFORT_LEVEL"] if options.reasoning_effort else []
    return names


def sdk_options(
    access: ModelEndpoint, options: Options, system: str, folder: Path
) -> ClaudeAgentOptions:
    """Options with no tools yet. `folder` is private to the run."""
    env = {**_FIXED, **loopback_unproxied(), "CLAUDE_CODE_MAX_RETRIES": str(options.max_retries)}
    if access.url:
        env["ANTHROPIC_BASE_URL"] = access.url.removesuffix("/v1")  # Claude Code adds it.
    if access.key:
        # The user's own folder is needed only for the login.
        env |= {"ANTHROPIC_API_KEY": access.key, "CLAUDE_CONFIG_DIR": str(folder / "config")}
    prompt = folder / "system.md"  # It may be too long for a command line.
    prompt.write_text(system, encoding="utf-8")
    effort = options.reasoning_effort
    arguments: dict[str, str | None] = {
        "no-session-persistence": None,
        "disable-slash-commands": None,
    }
    if effort != "none":  # The newer models' notes between calls are in their thinking blocks.
        arguments["thinking-display"] = "summarized"
    return ClaudeAgentOptions(
        model=access.model,
        system_prompt={"type": "file", "path": os.fspath(prompt)},
        tools=[],
        skills=[],
        setting_sources=[],
        strict_mcp_config=True,
        permission_mode="dontAsk",
        verbatim_prompts=True,  # Or a leading slash would be a command, and @name a file.
        include_partial_messages=True,
        max_budget_usd=options.group(ClaudeCliOptions).claude_code_max_budget_usd,
        max_buffer_size=_MAX_MESSAGE_BYTES,
        thinking={"type": "disabled"} if effort == "none" else None,
        effort=None if effort == "none" else "low" if effort == "minimal" else effort,
        extra_args=arguments,
        env=env,
    )
