"""Drive Claude Code through a run, and record its messages as turns."""

import asyncio
import contextlib
import dataclasses
import json
from collections.abc import AsyncIterator, Mapping
from pathlib import Path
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
from rpent_nb.planners.agent.child import await_despite_cancel
from rpent_nb.planners.agent.turns import RestartAgent, Turns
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
from rpent_nb.record.reader import RunReader
from rpent_nb.record.run_record import Tokens, Usage
from rpent_nb.record.transcript import conversation_up_to
from rpent_nb.runner.planner_toolkit import PlannerToolkit
from rpent_nb.runner.prompts import PromptBundle
from rpent_nb.tools.argument_limit import cut_name, within_limit

_PATIENCE_S = 60  # Only a safeguard: Claude Code ends every reply, even a broken one.
_TOTAL_USAGE_TIMEOUT_S = 1.0
_GO_ON = "Go on."  # A resumed session sends no request until it gets a message.
_BLOCK_TYPES = {TextBlock: "text", ThinkingBlock: "thinking", ToolUseBlock: "tool_use"}
_TOTAL_FIELDS = {
    "input_tokens": "inputTokens",
    "cache_read_input_tokens": "cacheReadInputTokens",
    "cache_creation_input_tokens": "cacheCreationInputTokens",
    "output_tokens": "outputTokens",
}


def _total_usage(result: ResultMessage) -> Usage:
    """Return the process's total usage, with no cost if Claude Code had to guess a price."""
    models: list[Mapping[str, Any]] = list((result.model_usage or {}).values())
    sums = {name: sum(model.get(key, 0) for model in models) for name, key in _TOTAL_FIELDS.items()}
    guessed = any(model.get("costBasis") == "unknown" for model in models)
    tokens = read_tokens(sums) or Tokens()
    return Usage(tokens=tokens, cost=None if guessed else result.total_cost_usd)


async def _message(contents: list[Content]) -> AsyncIterator[dict[str, Any]]:
    """Yield one user message with these contents, as the stream that the SDK expects."""
    blocks = [block for content in contents for block in content_blocks(content)]
    yield {"type": "user", "message": {"role": "user", "content": blocks}}


class _ClaudeCodeConversation:
    """The exchange with one Claude Code process, whose messages it passes on to `Turns`.

    Args:
        access: The model, URL and key.
        toolkit: The run's toolkit.
        spent: What earlier processes of this run have used.
    """

    def __init__(self, access: ModelEndpoint, toolkit: PlannerToolkit, spent: Usage) -> None:
        self._spent = spent
        self._access = access
        self._toolkit = toolkit
        self._retries = Retries(toolkit, access.url or "Anthropic")
        self._turns = Turns(toolkit, self._retries, "claudecode/toolUseId", _PATIENCE_S, self._say)
        self._turns.source = f"claude_code {access.model}"
        self._turns.total = spent
        self._tools_by_mcp_name = {
            f"{mcp_server.NAMESPACE}__{name}": name for name in toolkit.tools
        }
        self._builtin_tools = file_tools.TOOLS if toolkit.options.runs_code else ()
        self._client: ClaudeSDKClient
        self._model = ""
        self._setup_hash = ""
        self._busy = False
        self._error: str | None = None
        self._usage: dict[str, Any] = {}
        self._lacks_counts = False  # Whether any reply came with no token counts.
        self._stop: dict[str, Any] = {}

    @property
    def total(self) -> Usage:
        """The run's tokens and cost so far."""
        return self._turns.total

    async def run(self, prompts: PromptBundle) -> None:
        """Start Claude Code, and follow it until the run ends."""
        toolkit = self._toolkit
        toolkit.begin_request()
        server = mcp_server.make_server(toolkit.schemas, self._turns.on_call)
        image_side = 0 if toolkit.options.no_images else toolkit.options.image_side
        self._setup_hash = hash_setup(prompts.system, toolkit.schemas, image_side).hexdigest()
        if prompts.history:
            past, opening = self._split_history(prompts)
        else:
            past = None
            opening = [Content(prompts.user, toolkit.encode_images(prompts.images))]
        workspace = toolkit.workspace if self._builtin_tools else None
        toolkit.report_host(own_tools=list(self._builtin_tools))
        if image_side > MANY_IMAGES_MAX_SIDE:
            toolkit.warn(
                f"Claude Code shrinks images to {MANY_IMAGES_MAX_SIDE} pixels, so the model's "
                "pixels won't be those that the tools take. Give a smaller --image-size."
            )
        options = await self._fitted_options()
        spent_usd = (toolkit.earlier_usage + self._spent).cost or 0
        connection = connect(
            self._access, options, prompts.system, server, past, workspace, spent_usd
        )
        async with connection as self._client:
            try:
                await self._turns.supervise(self._follow(opening))
            finally:
                await await_despite_cancel(self._report_final_usage())

    def _split_history(self, prompts: PromptBundle) -> tuple[SessionFile | None, list[Content]]:
        """Split a fork's history into a session to resume and the messages to send first."""
        turns = read_turns(prompts.history, self._turns.source, self._toolkit)
        stale = [t for t in turns if t.native and t.native.prefix not in (None, self._setup_hash)]
        for turn in stale:
            turn.keeps_reasoning = False
        if stale:
            self._toolkit.log(f"left out the reasoning of {len(stale)} earlier replies")
        opening = turns[-1].then
        turns[-1].then = []
        past = session_file(turns) if len(turns) > 1 else None
        return past, opening

    async def _fitted_options(self) -> Options:
        """Return the options with an effort that the model accepts, and warn if it changed."""
        sampling = await fit_effort(self._access, self._toolkit.options)
        for option, (used, text) in sampling.changes.items():
            self._toolkit.warn(text, **{option: used})
        effort = {"reasoning_effort": sampling.reasoning_effort}
        return self._toolkit.options.model_copy(update=effort)

    async def _say(self, text: str) -> None:
        self._busy = True
        await self._client.query(text)

    async def _follow(self, opening: list[Content]) -> None:
        """Send the opening messages, then handle Claude Code's messages until the run ends."""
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
            self._usage = dict(event["message"].get("usage") or {})
            self._stop = {}
            self._turns.model = self._model = event["message"].get("model") or self._model
        elif event.get("content_block", {}).get("type") == "redacted_thinking":
            # The SDK omits redacted thinking from its assistant messages.
            self._turns.add_part({"model": self._model, "block": event["content_block"]})
        elif event["type"] == "message_delta":
            self._usage |= {key: n for key, n in (event.get("usage") or {}).items() if n}
            self._stop = event["delta"]
        elif event["type"] == "message_stop" and not self._stop.get("stop_reason"):
            self._turns.break_reply()
        elif event["type"] == "message_stop":
            usage = read_usage(self._usage, self._model, "anthropic", self._access.url)
            cut_off = self._stop["stop_reason"] == "max_tokens"
            self._lacks_counts |= usage.tokens == Tokens()
            self._turns.end_reply(usage, cut_off=cut_off, ending=read_ending(self._stop))

    def _on_assistant(self, message: AssistantMessage) -> None:
        self._error = message.error
        if message.error:
            return
        for block in message.content:
            if isinstance(block, ToolUseBlock):
                block = self._within_limit(block)
                self._turns.add_request(block.id, block.name, block.input)
            if kind := _BLOCK_TYPES.get(type(block)):
                native = {"type": kind, **dataclasses.asdict(block)}
                self._turns.add_part({"model": message.model, "block": native})
            if isinstance(block, TextBlock):
                self._turns.add_text(block.text)
            elif isinstance(block, ThinkingBlock):
                self._turns.add_reasoning(block.thinking)
            elif isinstance(block, ToolUseBlock) and block.name in self._builtin_tools:
                self._turns.add_builtin_call(block.id, block.name, json.dumps(block.input))
            elif isinstance(block, ToolUseBlock):
                self._turns.add_call(block.id, self._tools_by_mcp_name.get(block.name))

    def _within_limit(self, call: ToolUseBlock) -> ToolUseBlock:
        """Return a call cut to the limit. Claude Code would send an oversized one back whole."""
        arguments = within_limit(call.input)
        self._turns.needs_restart |= arguments is not call.input
        return dataclasses.replace(call, name=cut_name(call.name), input=dict(arguments))

    def _on_user(self, message: UserMessage) -> None:
        if isinstance(message.content, str):
            return
        for block in message.content:
            if isinstance(block, ToolResultBlock):
                native = {"content": block.content, "is_error": block.is_error}
                native = {name: value for name, value in native.items() if value is not None}
                self._turns.add_result(block.tool_use_id, text_of(block.content), native)
            elif isinstance(block, TextBlock):
                # Claude Code wrote this itself, for example to ask the model to continue.
                self._toolkit.report_prompt(block.text)

    async def _on_system(self, subtype: str, data: Mapping[str, Any]) -> None:
        if subtype == "init":
            self._model = data["model"]
            self._toolkit.report_model(self._model)
            with self._toolkit.off_the_clock():  # `binds_reasoning` makes a slow import.
                self._turns.prefix = self._setup_hash if binds_reasoning(self._model) else None
            if missing := self._tools_by_mcp_name.keys() - set(data["tools"]):
                raise PlannerError(f"Claude Code did not take up {', '.join(sorted(missing))}.")
        elif subtype == "api_retry":
            retried_failure = classify(data["error_status"], str(data["error"]))
            await self._retries.follow_agent(retried_failure, data.get("retry_delay_ms", 0) / 1000)
        elif subtype == "compact_boundary":
            self._toolkit.report_compaction()

    async def _on_result(self, result: ResultMessage) -> list[str]:
        """Handle Claude Code going idle, and return the messages that make it continue."""
        self._busy = False
        self._report_total(result)
        if result.subtype == "error_max_budget_usd":
            self._toolkit.report_limit("budget")
            raise RunEnded("budget")
        if not result.is_error:
            return self._turns.nudge()
        provider_failure = failure(result, self._error, self._access)
        await self._retries.wait_or_end(provider_failure, was_retried=True)
        self._toolkit.report_prompt(_GO_ON)
        return [_GO_ON]

    def _report_total(self, result: ResultMessage) -> None:
        self._turns.total = self._spent + _total_usage(result)
        if self._lacks_counts:  # Claude Code counts such a reply as free.
            self._turns.total += Usage(cost=None)
        self._toolkit.report_total(self._turns.total)

    async def _report_final_usage(self) -> None:
        """Report Claude Code's own usage total, which includes compactions and newer prices."""

        async def ask() -> None:
            await self._client.interrupt()
            async for message in self._client.receive_response():
                if isinstance(message, ResultMessage):
                    self._report_total(message)

        if self._busy:
            # The SDK raises bare `Exception`s. After one, the sum of the turns stays the total.
            with contextlib.suppress(Exception):
                await asyncio.wait_for(ask(), _TOTAL_USAGE_TIMEOUT_S)


async def converse(
    access: ModelEndpoint, prompts: PromptBundle, toolkit: PlannerToolkit, output_dir: Path
) -> None:
    """Run Claude Code on the task until the run ends.

    After an oversized call it is started again from the transcript, which has that call cut.

    Raises:
        RunEnded: When the model finishes, or the run reaches a limit or is stopped.
        PlannerError: If Claude Code or its provider fails.
    """
    spent = Usage(cost=0)
    while True:
        conversation = _ClaudeCodeConversation(access, toolkit, spent)
        try:
            return await conversation.run(prompts)
        except RestartAgent:
            toolkit.log("restarting Claude Code, so that it does not send an oversized call back")
        spent = conversation.total
        messages = RunReader(output_dir).transcript
        history = conversation_up_to(messages, len(messages) - 1)
        prompts = dataclasses.replace(prompts, history=history)


async def ping(access: ModelEndpoint, options: Options) -> str:
    """Send a minimal request through Claude Code, and return the reply's text.

    Raises:
        PlannerError: If the request fails.
    """
    no_reasoning = options.model_copy(update={"reasoning_effort": "none"})
    token_limit = {"CLAUDE_CODE_MAX_OUTPUT_TOKENS": str(PING_TOKENS)}
    async with connect(access, no_reasoning, PING, None, None, None, 0, **token_limit) as client:
        await client.query(PING)
        reply = ""
        error = None
        async for message in client.receive_response():
            if isinstance(message, AssistantMessage):
                error = message.error
                reply += "".join(b.text for b in message.content if isinstance(b, TextBlock))
            elif isinstance(message, StreamEvent) and message.event["type"] == "message_delta":
                return reply  # Stop here, or Claude Code would continue a truncated reply.
            elif isinstance(message, ResultMessage):
                if message.is_error:
                    raise failure(message, error, access).as_error(access.url or "Anthropic")
                return reply
        raise ClaudeSDKError("it closed its output")
