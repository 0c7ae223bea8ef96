"""Start and stop Claude Code, and word its failures."""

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
from rpent_nb.planners.agent.child import child_process, died
from rpent_nb.planners.claude_code import file_tools
from rpent_nb.planners.claude_code.options import ClaudeCliOptions
from rpent_nb.planners.claude_code.session_file import SessionFile
from rpent_nb.planners.claude_code.settings import overruled, sdk_options
from rpent_nb.planners.common import mcp_server
from rpent_nb.planners.common.faults import ProviderFailure, classify, network_failure
from rpent_nb.planners.common.model_rules import Sampling, claude_profile, limit_claude_effort

_BINARY = Path(claude_agent_sdk.__file__).with_name("_bundled") / "claude"
_OWN_PREFIX = re.compile(r"API Error: (\d{3} |Request rejected \(\d{3}\) \W )?")

# What the SDK logs, it also raises. Printed from our thread, it would land in an unrelated cell.
logging.getLogger("claude_agent_sdk").addHandler(logging.NullHandler())


@contextlib.asynccontextmanager
async def connect(
    access: ModelEndpoint,
    options: Options,
    system: str,
    tools: Server[Any] | None,
    past: SessionFile | None = None,
    workspace: Path | None = None,
    **variables: str,
) -> AsyncIterator[ClaudeSDKClient]:
    """A running Claude Code, which has `tools` in this process, and goes on from any `past`.

    It can read files only if it is given a `workspace`.
    """
    stderr = collections.deque[str](maxlen=20)
    with child_process(
        options.group(ClaudeCliOptions).claude_cli or _BINARY, overruled(access, options)
    ) as child:
        settings = sdk_options(access, options, system, child.folder)
        settings.cli_path, settings.stderr = child.launcher, stderr.append
        settings.env |= variables
        if workspace:
            file_tools.keep(settings, workspace, child.folder)
        if past:
            (path := child.folder / "past.jsonl").write_text(past.text, encoding="utf-8")
            # Without the last entry's id, it would first add a reply of its own making.
            settings.resume, settings.resume_session_at = str(path), past.last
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
            raise died("Claude Code", cause, "\n".join(stderr)) from error
        finally:
            await child.stop(client.disconnect())


async def fit_effort(access: ModelEndpoint, options: Options) -> Sampling:
    """The effort that the model takes. Left alone, Claude Code would pick another in silence."""
    sampling = Sampling(access.model or "", options.reasoning_effort, None)
    if sampling.reasoning_effort == "minimal":
        sampling.replace("reasoning_effort", "low", "has no lower effort in Claude Code")
    if sampling.reasoning_effort in ("none", "xhigh", "max"):  # Not every model has these.
        if not claude_profile(sampling.model):
            sampling.model = await _resolve_alias(access, options)
        limit_claude_effort(sampling)
    return sampling


async def _resolve_alias(access: ModelEndpoint, options: Options) -> str:
    """Start Claude Code only to ask which model a name such as `sonnet` stands for."""
    async with connect(access, options, "", None) as client:
        listed = ((await client.get_server_info()) or {}).get("models", ())
    names = (one.get("resolvedModel") for one in listed if one.get("value") == access.model)
    return next(filter(None, names), access.model or "")


def failure(result: ResultMessage, kind: str | None, access: ModelEndpoint) -> ProviderFailure:
    """Classify a failed result. `kind` is the `error` of the assistant's last message.

    Raises:
        PlannerError: If the fault is not the provider's.
    """
    text = result.result or " ".join(result.errors or ()) or result.subtype
    text = _OWN_PREFIX.sub("", text)
    if kind == "authentication_failed" and not result.api_error_status:
        raise PlannerError(
            f"Claude Code has no key and no valid login: set {access.key_variable}, or log in "
            f"with `claude`. For a local server that needs no key, use EMPTY. It says: {text}",
            "missing_api_key",
        )
    found = classify(result.api_error_status, text)
    if result.api_error_status or found.kind != "passing":
        return found
    if result.terminal_reason == "api_error":
        return network_failure(text)
    if kind:
        return found
    raise PlannerError(f"Claude Code failed: {text}")
