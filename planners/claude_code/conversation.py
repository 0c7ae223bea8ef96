"""Follow Claude Code's messages through a run."""

import asyncio
import contextlib
import dataclasses
import json
from collections.abc import AsyncIterator, Mapping
from typing import Any

from claude_agent_sdk import (
    AssistantMessage,
    ClaudeSDKClient,
    ClaudeSDKError,
    ResultMessage,
    StreamEvent,
    SystemMessage,
    TextBlock,
    ThinkingBlock,
    ToolResultBlock,
    ToolUseBlock,
    UserMessage,
)
from mcp import types

from rpent_nb.access import Access
from rpent_nb.errors import PlannerError
from rpent_nb.options import Options
from rpent_nb.planner_toolkit import PlannerToolkit
from rpent_nb.planners import bridge
from rpent_nb.planners.agent.child import to_the_end
from rpent_nb.planners.agent.turns import Turns
from rpent_nb.planners.claude_code import file_tools
from rpent_nb.planners.claude_code.client import connect, failure
from rpent_nb.planners.claude_code.session_file import blocks, session_file
from rpent_nb.planners.online import PING, PING_TOKENS
from rpent_nb.planners.prices import priced
from rpent_nb.planners.rate_limit import RateLimit
from rpent_nb.prompt_bundle import PromptBundle
from rpent_nb.result import Tokens, Usage

_PATIENCE_S = 60  # Claude Code ends every reply, even a broken one, so this is only a safeguard.
_TOTAL_S = 1.0
_GO_ON = "Go on."  # A resumed session asks its model nothing until it gets a message.
_KINDS = {TextBlock: "text", ThinkingBlock: "thinking", ToolUseBlock: "tool_use"}


def _tokens(fresh: int, cache_read: int, cache_write: int, output: int) -> Tokens:
    total = fresh + cache_read + cache_write
    return Tokens(input=total, output=output, cache_read=cache_read, cache_write=cache_write)


def _total(result: ResultMessage) -> Usage:
    """All that the process has used. It guesses a price for a model that it doesn't know."""
    models: list[Mapping[str, Any]] = list((result.model_usage or {}).values())
    keys = ("inputTokens", "cacheReadInputTokens", "cacheCreationInputTokens", "outputTokens")
    tokens = _tokens(*(sum(model.get(key, 0) for model in models) for key in keys))
    guessed = any(model.get("costBasis") == "unknown" for model in models)
    return Usage(tokens=tokens, cost=None if guessed else result.total_cost_usd)


async def _message(parts: list[bridge.Part]) -> AsyncIterator[dict[str, Any]]:
    yield {"type": "user", "message": {"role": "user", "content": blocks(parts)}}


class _Conversation:
    def __init__(self, access: Access, toolkit: PlannerToolkit) -> None:
        self._access, self._toolkit = access, toolkit
        self._turns = Turns(toolkit, "claudecode/toolUseId", _PATIENCE_S, self._say)
        self._turns.source = f"claude_code {access.model}"
        self._names = {f"{bridge.NAMESPACE}__{name}": name for name in toolkit.tools}
        self._own_tools = file_tools.TOOLS if toolkit.options.runs_code else ()
        self._rate_limit = RateLimit(toolkit)
        self._client: ClaudeSDKClient
        self._model = ""
        self._busy = False
        self._error: str | None = None
        self._usage: dict[str, Any] = {}
        self._stop_reason: str | None = None

    async def run(self, prompts: PromptBundle) -> None:
        toolkit = self._toolkit
        server = bridge.make_server(toolkit.schemas, self._turns.on_call)
        past = session_file(prompts, toolkit, self._turns.source) if prompts.history else None
        parts = [] if past else bridge.parts(toolkit, prompts.user, prompts.images)
        workspace = toolkit.workspace if self._own_tools else None
        toolkit.report_host(own_tools=list(self._own_tools))
        connection = connect(self._access, toolkit.options, prompts.system, server, past, workspace)
        async with connection as self._client:
            try:
                await self._turns.supervise(self._follow(parts))
            finally:
                await to_the_end(self._settle())

    async def _say(self, text: str) -> None:
        self._busy = True
        await self._client.query(text)

    async def _follow(self, parts: list[bridge.Part]) -> None:
        self._busy = True
        parts += [types.TextContent(text=words) for words in self._toolkit.inbox()]
        if not parts:
            self._toolkit.report_prompt(_GO_ON)
            parts = [types.TextContent(text=_GO_ON)]
        await self._client.query(_message(parts))
        async for message in self._client.receive_messages():
            if isinstance(message, StreamEvent):
                self._on_event(message.event)
            elif isinstance(message, AssistantMessage):
                self._on_assistant(message)
            elif isinstance(message, UserMessage):
                self._on_user(message)
            elif isinstance(message, SystemMessage):
                await self._on_system(message.subtype, message.data)
            elif isinstance(message, ResultMessage):
                await self._say(await self._on_result(message))
        raise ClaudeSDKError("it closed its output")

    def _on_event(self, event: Mapping[str, Any]) -> None:
        if event["type"] == "message_start":
            self._usage, self._stop_reason = dict(event["message"].get("usage") or {}), None
        elif event.get("content_block", {}).get("type") == "redacted_thinking":
            # The SDK's messages leave it out.
            self._turns.add_part({"model": self._model, "block": event["content_block"]})
        elif event["type"] == "message_delta":
            self._usage |= {key: n for key, n in (event.get("usage") or {}).items() if n}
            self._stop_reason = event["delta"].get("stop_reason")
        elif event["type"] == "message_stop" and self._stop_reason is None:
            self._turns.break_reply()
        elif event["type"] == "message_stop":
            keys = ("input", "cache_read_input", "cache_creation_input", "output")
            tokens = _tokens(*(self._usage.get(f"{key}_tokens") or 0 for key in keys))
            cut_off = self._stop_reason in ("max_tokens", "model_context_window_exceeded")
            self._turns.end_reply(priced(tokens, self._model, "anthropic"), cut_off=cut_off)

    def _on_assistant(self, message: AssistantMessage) -> None:
        self._error = message.error
        for block in () if message.error else message.content:
            if kind := _KINDS.get(type(block)):
                own = {"type": kind, **dataclasses.asdict(block)}
                self._turns.add_part({"model": message.model, "block": own})
            if isinstance(block, TextBlock):
                self._turns.add_text(block.text)
            elif isinstance(block, ToolUseBlock) and block.name in self._own_tools:
                self._turns.add_own_call(block.id, block.name, json.dumps(block.input))
            elif isinstance(block, ToolUseBlock):
                self._turns.add_call(block.id, self._names.get(block.name))

    def _on_user(self, message: UserMessage) -> None:
        for block in () if isinstance(message.content, str) else message.content:
            if isinstance(block, ToolResultBlock):
                self._turns.add_result(block.tool_use_id, str(block.content))
            elif isinstance(block, TextBlock):  # Claude Code's own, such as a request to go on.
                self._toolkit.report_prompt(block.text)

    async def _on_system(self, subtype: str, data: Mapping[str, Any]) -> None:
        if subtype == "init":
            self._model = data["model"]
            self._toolkit.report_model(self._model)
            if missing := self._names.keys() - set(data["tools"]):
                raise PlannerError(f"Claude Code did not take up {', '.join(sorted(missing))}.")
        elif subtype == "api_retry":
            self._toolkit.log(f"retry {data['attempt']}: {data['error_status'] or data['error']}")
            await self._rate_limit.wait(data["error_status"], data.get("retry_delay_ms", 0) / 1000)
        elif subtype == "compact_boundary":
            self._toolkit.report_compaction()

    async def _on_result(self, result: ResultMessage) -> str:
        """Claude Code has come to rest. This gives what to say to it."""
        self._busy = False
        self._toolkit.report_total(_total(result))
        if result.subtype == "error_max_budget_usd":
            self._turns.end("budget")
        if not result.is_error:
            return self._turns.nudge()
        if not await self._rate_limit.wait(result.api_error_status):
            raise failure(result, self._error, self._access)
        self._toolkit.report_prompt(_GO_ON)
        return _GO_ON

    async def _settle(self) -> None:
        """Get Claude Code's own total, which alone has its summaries and its newest prices."""

        async def ask() -> None:
            await self._client.interrupt()
            async for message in self._client.receive_response():
                if isinstance(message, ResultMessage):
                    self._toolkit.report_total(_total(message))

        if self._busy:
            # The SDK raises plain exceptions. After one, the turns' sum stands.
            with contextlib.suppress(Exception):
                await asyncio.wait_for(ask(), _TOTAL_S)


async def converse(access: Access, prompts: PromptBundle, toolkit: PlannerToolkit) -> None:
    """Let Claude Code work until the run ends."""
    await _Conversation(access, toolkit).run(prompts)


async def ping(access: Access, options: Options) -> str:
    """The model's answer to the smallest request."""
    least = options.model_copy(update={"reasoning_effort": "none"})
    cap = {"CLAUDE_CODE_MAX_OUTPUT_TOKENS": str(PING_TOKENS)}
    async with connect(access, least, PING, None, None, None, **cap) as client:
        await client.query(PING)
        reply, error = "", None
        async for message in client.receive_response():
            if isinstance(message, AssistantMessage):
                error = message.error
                reply += "".join(b.text for b in message.content if isinstance(b, TextBlock))
            elif isinstance(message, StreamEvent) and message.event["type"] == "message_delta":
                return reply  # At the cap, Claude Code would ask for more.
            elif isinstance(message, ResultMessage):
                if message.is_error:
                    raise failure(message, error, access)
                return reply
        raise ClaudeSDKError("it closed its output")
