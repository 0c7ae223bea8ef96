"""Start and stop Claude Code, and classify its failures."""

import collections
import contextlib
import logging
import re
from collections.abc import AsyncIterator
from pathlib import Path
from typing import Any

import claude_agent_sdk
from claude_agent_sdk import ClaudeSDKClient, ClaudeSDKError, ResultMessage
from mcp.server import Server

from rpent_nb.config.model_endpoint import ModelEndpoint
from rpent_nb.config.options import Options
from rpent_nb.errors import PlannerError
from rpent_nb.planners.agent.child import child_process, unexpected_exit_error
from rpent_nb.planners.claude_code import file_tools
from rpent_nb.planners.claude_code.options import ClaudeCliOptions
from rpent_nb.planners.claude_code.session_file import SessionFile
from rpent_nb.planners.claude_code.settings import sdk_options, variables_to_unset
from rpent_nb.planners.common import mcp_server
from rpent_nb.planners.common.faults import ProviderFailure, classify, network_failure
from rpent_nb.planners.common.model_rules import Sampling, claude_profile, limit_claude_effort

_BINARY = Path(claude_agent_sdk.__file__).with_name("_bundled") / "claude"
_SMALLEST_BUDGET_USD = 1e-4  # Claude Code refuses a budget of zero.
_ERROR_PREFIX = re.compile(r"API Error: (\d{3} |Request rejected \(\d{3}\) \W )?")

# Silence the SDK's log, since it also raises what it logs. Output from our thread would appear in
# an unrelated notebook cell.
logging.getLogger("claude_agent_sdk").addHandler(logging.NullHandler())


@contextlib.asynccontextmanager
async def connect(
    access: ModelEndpoint,
    options: Options,
    system: str,
    tools: Server[Any] | None,
    past: SessionFile | None = None,
    workspace: Path | None = None,
    spent_usd: float = 0,
    **variables: str,
) -> AsyncIterator[ClaudeSDKClient]:
    """Start Claude Code, yield a client that is connected to it, and stop it on exit.

    Args:
        access: The model, URL and key.
        options: The run's options.
        system: The system prompt.
        tools: The in-process MCP server with our tools, or None for no tools.
        past: A session to resume, for a fork.
        workspace: The only folder whose files it may read. With None, it can read no files.
        spent_usd: What earlier processes of this run have used of its budget.
        **variables: Extra environment variables for the process.

    Raises:
        PlannerError: If the process exits unexpectedly.
    """
    stderr = collections.deque[str](maxlen=20)
    binary = options.group(ClaudeCliOptions).claude_cli or _BINARY
    with child_process(binary, variables_to_unset(access, options)) as child:
        settings = sdk_options(access, options, system, child.folder)
        settings.cli_path = child.launcher
        settings.stderr = stderr.append
        settings.env |= variables
        if spent_usd and settings.max_budget_usd:
            settings.max_budget_usd = max(settings.max_budget_usd - spent_usd, _SMALLEST_BUDGET_USD)
        if workspace:
            file_tools.enable(settings, workspace, child.folder)
        if past:
            path = child.folder / "past.jsonl"
            path.write_text(past.text, encoding="utf-8")
            # Without the last entry's id, Claude Code would first insert a made-up reply.
            settings.resume_session_at = past.last
            settings.resume = str(path)
        if tools:
            settings.allowed_tools = [mcp_server.NAMESPACE]
            settings.mcp_servers = {
                mcp_server.NAME: {"type": "sdk", "name": mcp_server.NAME, "instance": tools}
            }
        client = ClaudeSDKClient(settings)
        try:
            await client.connect()
            yield client
        except ClaudeSDKError as error:
            code = getattr(error, "exit_code", None)
            cause = error if code is None else f"exit code {code}"
            raise unexpected_exit_error("Claude Code", cause, "\n".join(stderr)) from error
        finally:
            await child.stop(client.disconnect())


async def fit_effort(access: ModelEndpoint, options: Options) -> Sampling:
    """Return the reasoning effort fitted to the model, with a warning for any change.

    Without this, Claude Code would silently replace an effort that the model does not accept.
    """
    sampling = Sampling(access.model or "", options.reasoning_effort, None)
    if sampling.reasoning_effort == "minimal":
        sampling.replace("reasoning_effort", "low", "has no lower effort in Claude Code")
    if sampling.reasoning_effort in ("none", "xhigh", "max"):  # Not every model has these.
        if not claude_profile(sampling.model):
            sampling.model = await _resolve_alias(access, options)
        limit_claude_effort(sampling)
    return sampling


async def _resolve_alias(access: ModelEndpoint, options: Options) -> str:
    """Start Claude Code just to ask which model an alias such as `sonnet` stands for."""
    async with connect(access, options, "", None) as client:
        models = ((await client.get_server_info()) or {}).get("models", ())
    names = (model.get("resolvedModel") for model in models if model.get("value") == access.model)
    return next(filter(None, names), access.model or "")


def failure(result: ResultMessage, kind: str | None, access: ModelEndpoint) -> ProviderFailure:
    """Classify the error that Claude Code ended its turn with.

    Args:
        result: The failed result.
        kind: The `error` field of the assistant's last message.
        access: The run's endpoint, to name its key variable in an error.

    Raises:
        PlannerError: If credentials are missing, or the fault is not the provider's.
    """
    text = result.result or " ".join(result.errors or ()) or result.subtype
    text = _ERROR_PREFIX.sub("", text)
    if kind == "authentication_failed" and not result.api_error_status:
        raise PlannerError(
            f"Claude Code has no key and no valid login: set {access.key_variable}, or log in "
            f"with `claude`. For a local server that needs no key, use EMPTY. It says: {text}",
            "missing_api_key",
        )
    classified = classify(result.api_error_status, text)
    if result.api_error_status or classified.kind != "passing":
        return classified
    if result.terminal_reason == "api_error":
        return network_failure(text)
    if kind:
        return classified
    raise PlannerError(f"Claude Code failed: {text}")
