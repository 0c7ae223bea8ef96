"""Configure Claude Code so that the model gets our prompts and tools, and nothing else."""

import os
from pathlib import Path

from claude_agent_sdk import ClaudeAgentOptions

from rpent_nb.config.model_endpoint import ModelEndpoint
from rpent_nb.config.options import Options
from rpent_nb.planners.agent.child import no_proxy_variables
from rpent_nb.planners.agent.planner import LONGEST_CALL_S
from rpent_nb.planners.claude_code.options import ClaudeCliOptions

_MAX_MESSAGE_BYTES = 64 * 2**20  # Large, because messages contain images.

_FIXED_VARIABLES = {
    # Attachments are reminders that Claude Code adds between turns, such as of the budget.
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


def variables_to_unset(access: ModelEndpoint, options: Options) -> list[str]:
    """Return the names of the environment variables to hide from Claude Code.

    These are the ones that are empty, or that would override our settings or the user's flags.
    """
    names = ["CLAUDE_AGENT_SDK_MCP_NO_PREFIX"]
    if not access.key:
        names.append("ANTHROPIC_API_KEY")
    if not access.url:
        names.append("ANTHROPIC_BASE_URL")
    if options.api_key or options.api_key_env:
        names += _OTHER_CREDENTIALS
    if options.base_url:
        names += _OTHER_PROVIDERS
    if options.reasoning_effort:
        names.append("CLAUDE_CODE_EFFORT_LEVEL")
    return names


def sdk_options(
    access: ModelEndpoint, options: Options, system: str, folder: Path
) -> ClaudeAgentOptions:
    """Return the Claude Agent SDK's options for a run, with no tools enabled yet.

    Args:
        access: The model, URL and key.
        options: The run's options.
        system: The system prompt, which is written to a file in `folder`.
        folder: The run's private folder.
    """
    env = {
        **_FIXED_VARIABLES,
        **no_proxy_variables(),
        "CLAUDE_CODE_MAX_RETRIES": str(options.max_retries),
    }
    if access.url:
        env["ANTHROPIC_BASE_URL"] = access.url.removesuffix("/v1")  # Claude Code adds it.
    if access.key:
        # With a key, use a private configuration folder. The user's is needed only for a login.
        env |= {"ANTHROPIC_API_KEY": access.key, "CLAUDE_CONFIG_DIR": str(folder / "config")}
    prompt = folder / "system.md"  # The prompt may be too long for a command line.
    prompt.write_text(system, encoding="utf-8")
    effort = options.reasoning_effort
    if effort == "minimal":
        effort = "low"  # Claude Code has no lower level.
    arguments: dict[str, str | None] = {
        "no-session-persistence": None,
        "disable-slash-commands": None,
    }
    if effort != "none":  # Newer models put their notes between calls in thinking blocks.
        arguments["thinking-display"] = "summarized"
    return ClaudeAgentOptions(
        model=access.model,
        system_prompt={"type": "file", "path": os.fspath(prompt)},
        tools=[],
        skills=[],
        setting_sources=[],
        strict_mcp_config=True,
        permission_mode="dontAsk",
        verbatim_prompts=True,  # Otherwise a leading slash would be a command, and @name a file.
        include_partial_messages=True,
        max_budget_usd=options.group(ClaudeCliOptions).claude_code_max_budget_usd,
        max_buffer_size=_MAX_MESSAGE_BYTES,
        thinking={"type": "disabled"} if effort == "none" else None,
        effort=None if effort == "none" else effort,
        extra_args=arguments,
        env=env,
    )
