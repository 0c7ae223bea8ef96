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

from rpent_nb.config.model_endpoint import ModelEndpoint
from rpent_nb.config.options import Options
from rpent_nb.errors import PlannerError, RunEnded
from rpent_nb.planners.agent.child import to_the_end
from rpent_nb.planners.agent.turns import Turns
from rpent_nb.planners.claude_code import file_tools
from rpent_nb.planners.claude_code.client import connect, failure, fit_effort
from rpent_nb.planners.claude_code.session_file import SessionFile, session_file
from rpent_nb.planners.common import mcp_server
from rpent_nb.planners.common.conversation import hash_setup
from rpent_nb.planners.common.faults import classify
from rpent_nb.planners.common.history import Content, read_turns
from rpent_nb.planners.common.llm_defaults import PING, PING_TOKENS
from rpent_nb.planners.common.messages_api import MANY_IMAGES_MAX_SIDE, content_blocks, read_ending
from rpent_nb.planners.common.model_rules import binds_reasoning
from rpent_nb.planners.common.responses_api import text_of
from rpent_nb.planners.common.retries import Retries
from rpent_nb.planners.common.usage import read_tokens, read_usage
from rpent_nb.record.result import Tokens, Usage
from rpent_nb.runner.planner_toolkit import PlannerToolkit
from rpent_nb.runner.prompts import PromptBundle

_PATIENCE_S = 60  # Claude Code ends every reply, even a broken one, so this is only a safeguard.
_TOTAL_S = 1.0
_GO_ON = "Go on."  # A resumed session asks its model nothing until it gets a message.
_KINDS = {TextBlock: "text", ThinkingBlock: "thinking", ToolUseBlock: "tool_use"}
_TOTAL_FIELDS = {
    "input_tokens": "inputTokens",
    "cache_read_input_tokens": "cacheReadInputTokens",
    "cache_creation_input_tokens": "cacheCreationInputTokens",
    "output_tokens": "outputTokens",
}


def _total(result: ResultMessage) -> Usage:
    """All that the process has used. It guesses a price for a model that it doesn't know."""
    models: list[Mapping[str, Any]] = list((result.model_usage or {}).values())
    sums = {name: sum(model.get(key, 0) for model in models) for name, key in _TOTAL_FIELDS.items()}
    guessed = any(model.get("costBasis") == "unknown" for model in models)
    tokens = read_tokens(sums) or Tokens()
    return Usage(tokens=tokens, cost=None if guessed else result.total_cost_usd)


async def _message(contents: list[Content]) -> AsyncIterator[dict[str, Any]]:
    blocks = [block for content in contents for block in content_blocks(content)]
    yield {"type": "user", "message": {"role": "user", "content": blocks}}


class _ClaudeCodeConversation:
    def __init__(self, access: ModelEndpoint, toolkit: PlannerToolkit) -> None:
        self._access, self._toolkit = access, toolkit
        self._retries = Retries(toolkit, access.url or "Anthropic")
        self._turns = Turns(toolkit, self._retries, "claudecode/toolUseId", _PATIENCE_S, self._say)
        self._turns.source = f"claude_code {access.model}"
        self._names = {f"{mcp_server.NAMESPACE}__{name}": name for name in toolkit.tools}
        self._own_tools = file_tools.TOOLS if toolkit.options.runs_code else ()
        self._client: ClaudeSDKClient
        self._model = self._setup_hash = ""
        self._busy = False
        self._error: str | None = None
        self._usage: dict[str, Any] = {}
        self._stop: dict[str, Any] = {}

    async def run(self, prompts: PromptBundle) -> None:
        toolkit = self._toolkit
        toolkit.begin_request()
        server = mcp_server.make_server(toolkit.schemas, self._turns.on_call)
        image_side = 0 if toolkit.options.no_images else toolkit.options.image_side
        self._setup_hash = hash_setup(prompts.system, toolkit.schemas, image_side).hexdigest()
        past, opening = self._past(prompts) if prompts.history else (None, [])
        if not prompts.history:
            opening = [Content(prompts.user, toolkit.encode_images(prompts.images))]
        workspace = toolkit.workspace if self._own_tools else None
        toolkit.report_host(own_tools=list(self._own_tools))
        if image_side > MANY_IMAGES_MAX_SIDE:
            toolkit.warn(
                f"Claude Code shrinks images to {MANY_IMAGES_MAX_SIDE} pixels, so the model's "
                "pixels won't be those that the tools take. Give a smaller --image-size."
            )
        options = await self._fitted_options()
        connection = connect(self._access, options, prompts.system, server, past, workspace)
        async with connection as self._client:
            try:
                await self._turns.supervise(self._follow(opening))
            finally:
                await to_the_end(self._settle())

    def _past(self, prompts: PromptBundle) -> tuple[SessionFile | None, list[Content]]:
        """A fork's session to resume, and the rest of its history, which opens the run."""
        turns = read_turns(prompts.history, self._turns.source, self._toolkit)
        stale = [t for t in turns if t.native and t.native.prefix not in (None, self._setup_hash)]
        for turn in stale:
            turn.keeps_reasoning = False
        if stale:
            self._toolkit.log(f"left out the reasoning of {len(stale)} earlier replies")
        opening, turns[-1].then = turns[-1].then, []
        return session_file(turns) if len(turns) > 1 else None, opening

    async def _fitted_options(self) -> Options:
        sampling = await fit_effort(self._access, self._toolkit.options)
        for option, (used, text) in sampling.changes.items():
            self._toolkit.warn(text, **{option: used})
        effort = {"reasoning_effort": sampling.reasoning_effort}
        return self._toolkit.options.model_copy(update=effort)

    async def _say(self, text: str) -> None:
        self._busy = True
        await self._client.query(text)

    async def _follow(self, opening: list[Content]) -> None:
        self._busy = True
        opening += map(Content, self._toolkit.inbox())
        if not opening:
            self._toolkit.report_prompt(_GO_ON)
            opening = [Content(_GO_ON)]
        await self._client.query(_message(opening))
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
                texts = await self._on_result(message)
                self._busy = True
                await self._client.query(_message([Content(text) for text in texts]))
        raise ClaudeSDKError("it closed its output")

    def _on_event(self, event: Mapping[str, Any]) -> None:
        if event["type"] == "message_start":
            self._usage, self._stop = dict(event["message"].get("usage") or {}), {}
            self._turns.model = self._model = event["message"].get("model") or self._model
        elif event.get("content_block", {}).get("type") == "redacted_thinking":
            # The SDK's messages leave it out.
            self._turns.add_part({"model": self._model, "block": event["content_block"]})
        elif event["type"] == "message_delta":
            self._usage |= {key: n for key, n in (event.get("usage") or {}).items() if n}
            self._stop = event["delta"]
        elif event["type"] == "message_stop" and not self._stop.get("stop_reason"):
            self._turns.break_reply()
        elif event["type"] == "message_stop":
            usage = read_usage(self._usage, self._model, "anthropic", self._access.url)
            cut_off = self._stop["stop_reason"] == "max_tokens"
            self._turns.end_reply(usage, cut_off=cut_off, ending=read_ending(self._stop))

    def _on_assistant(self, message: AssistantMessage) -> None:
        self._error = message.error
        for block in () if message.error else message.content:
            if kind := _KINDS.get(type(block)):
                own = {"type": kind, **dataclasses.asdict(block)}
                self._turns.add_part({"model": message.model, "block": own})
            if isinstance(block, TextBlock):
                self._turns.add_text(block.text)
            elif isinstance(block, ThinkingBlock):
                self._turns.add_reasoning(block.thinking)
            elif isinstance(block, ToolUseBlock) and block.name in self._own_tools:
                self._turns.add_own_call(block.id, block.name, json.dumps(block.input))
            elif isinstance(block, ToolUseBlock):
                self._turns.add_call(block.id, self._names.get(block.name))

    def _on_user(self, message: UserMessage) -> None:
        for block in () if isinstance(message.content, str) else message.content:
            if isinstance(block, ToolResultBlock):
                own = {"content": block.content, "is_error": block.is_error}
                own = {name: value for name, value in own.items() if value is not None}
                self._turns.add_result(block.tool_use_id, text_of(block.content), own)
            elif isinstance(block, TextBlock):  # Claude Code's own, such as a request to go on.
                self._toolkit.report_prompt(block.text)

    async def _on_system(self, subtype: str, data: Mapping[str, Any]) -> None:
        if subtype == "init":
            self._model = data["model"]
            self._toolkit.report_model(self._model)
            with self._toolkit.off_the_clock():  # It imports the models' profiles.
                self._turns.prefix = self._setup_hash if binds_reasoning(self._model) else None
            if missing := self._names.keys() - set(data["tools"]):
                raise PlannerError(f"Claude Code did not take up {', '.join(sorted(missing))}.")
        elif subtype == "api_retry":
            found = classify(data["error_status"], str(data["error"]))
            await self._retries.follow_agent(found, data.get("retry_delay_ms", 0) / 1000)
        elif subtype == "compact_boundary":
            self._toolkit.report_compaction()

    async def _on_result(self, result: ResultMessage) -> list[str]:
        """Claude Code has come to rest. This gives what to say to it."""
        self._busy = False
        self._toolkit.report_total(_total(result))
        if result.subtype == "error_max_budget_usd":
            self._toolkit.report_limit("budget")
            raise RunEnded("budget")
        if not result.is_error:
            return self._turns.nudge()
        found = failure(result, self._error, self._access)
        await self._retries.wait_or_end(found, was_retried=True)
        self._toolkit.report_prompt(_GO_ON)
        return [_GO_ON]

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


async def converse(access: ModelEndpoint, prompts: PromptBundle, toolkit: PlannerToolkit) -> None:
    """Let Claude Code work until the run ends."""
    await _ClaudeCodeConversation(access, toolkit).run(prompts)


async def ping(access: ModelEndpoint, options: Options) -> str:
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
                    raise failure(message, error, access).as_error(access.url or "Anthropic")
                return reply
        raise ClaudeSDKError("it closed its output")
