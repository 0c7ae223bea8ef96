"""Follow Codex's events through a run."""

import asyncio
import contextlib
import json
import secrets
from collections.abc import Mapping
from typing import Any

from mcp import types
from starlette.applications import Starlette
from starlette.routing import Route

from rpent_nb.access import Access
from rpent_nb.errors import PlannerError
from rpent_nb.options import Options
from rpent_nb.planner_toolkit import PlannerToolkit
from rpent_nb.planners import bridge
from rpent_nb.planners.agent.planner import LONGEST_CALL_S
from rpent_nb.planners.agent.turns import Turns
from rpent_nb.planners.codex import loopback, settings, shell
from rpent_nb.planners.codex.client import Codex, connect
from rpent_nb.planners.codex.failures import failure, status_of
from rpent_nb.planners.codex.items import data_url, history_items
from rpent_nb.planners.codex.relay import Relay
from rpent_nb.planners.online import PING, Json
from rpent_nb.planners.prices import priced
from rpent_nb.planners.rate_limit import RateLimit, backoff_s
from rpent_nb.prompt_bundle import PromptBundle
from rpent_nb.result import Tokens, Usage

# Codex tells of a broken stream only once that reply's calls are answered, so this must be short.
_PATIENCE_S = 2.0
_NOT_RETRIED_BY_CODEX = (429, 503)  # Unless they come with Retry-After.


def _item(part: bridge.Part) -> Json:
    if isinstance(part, types.TextContent):
        return {"type": "text", "text": part.text}
    return {"type": "image", "url": data_url(part)}


def _text(message: Mapping[str, Any]) -> str:
    return "".join(part.get("text", "") for part in message["content"])


class _Conversation:
    def __init__(self, access: Access, toolkit: PlannerToolkit) -> None:
        self._access, self._toolkit = access, toolkit
        self._turns = Turns(toolkit, "callId", _PATIENCE_S, lambda text: self._codex.steer(text))
        self._codex: Codex
        url = access.url and settings.versioned(access.url)
        self._relay = Relay(url, access.key, toolkit.tools) if url else None
        self._compacting = False
        self._retries, self._rate_limit = 0, RateLimit(toolkit)

    async def run(self, prompts: PromptBundle) -> None:
        toolkit, token = self._toolkit, secrets.token_urlsafe(32)
        parts = [] if prompts.history else bridge.parts(toolkit, prompts.user, prompts.images)
        async with contextlib.AsyncExitStack() as stack:
            url = await stack.enter_async_context(loopback.serve(self._app(), token))
            stack.callback(self._turns.close)
            workspace = toolkit.workspace if toolkit.options.runs_code else None
            connection = connect(self._access, toolkit.options, token, workspace)
            self._codex = await stack.enter_async_context(connection)
            self._report_host()
            await self._codex.start_thread(prompts.system, self._thread_config(url))
            toolkit.report_model(self._codex.model or "")
            self._turns.source = source = f"codex {self._codex.model}"
            if prompts.history:
                await self._codex.inject(list(history_items(prompts, toolkit, source)))
            stack.callback(asyncio.ensure_future(self._log_warnings()).cancel)
            await self._turns.supervise(self._follow([_item(part) for part in parts]))

    def _report_host(self) -> None:
        codex = self._codex
        own_tools = ["shell"] if codex.workspace else []
        self._toolkit.report_host(codex_context=settings.context(codex.config), own_tools=own_tools)
        if codex.shell_fault:
            self._toolkit.log(f"Codex has no shell, as it can't confine one: {codex.shell_fault}")

    def _app(self) -> Starlette:
        loop, routes = asyncio.get_running_loop(), []

        async def on_call(request: types.CallToolRequestParams) -> types.CallToolResult:
            call = asyncio.run_coroutine_threadsafe(self._turns.on_call(request), loop)
            return await asyncio.wrap_future(call)

        if self._relay:
            routes.append(Route("/v1/responses", self._relay.forward, methods=["POST"]))
        server = bridge.make_server(self._toolkit.schemas, on_call)
        return server.streamable_http_app(session_idle_timeout=None, custom_starlette_routes=routes)

    def _thread_config(self, url: str) -> Json:
        server = {
            "url": f"{url}/mcp",
            "bearer_token_env_var": settings.TOKEN_VARIABLE,
            "required": True,
            "startup_timeout_sec": 60,
            "tool_timeout_sec": LONGEST_CALL_S,
            "default_tools_approval_mode": "approve",
            "omit_tools_from": ["deferred", "code_mode"],
        }
        config: Json = {f"mcp_servers.{bridge.NAME}": server}
        model = self._codex.model
        if self._relay and model and not settings.is_listed(model, self._codex.catalogue):
            config |= settings.rerouted(f"{url}/v1")
        return config

    async def _log_warnings(self) -> None:
        async for text in self._codex.warnings():
            self._toolkit.log(text)

    async def _follow(self, items: list[Json]) -> None:
        items += [{"type": "text", "text": words} for words in self._toolkit.inbox()]
        while True:
            async for method, event in self._codex.turn(items):
                self._on_event(method, event)
            if error := event["turn"].get("error"):
                await self._wait_out(error)
                items = []
            elif event["turn"]["status"] != "completed":
                raise PlannerError(f"Codex left its turn {event['turn']['status']}.")
            else:
                items = [{"type": "text", "text": self._turns.nudge()}]

    async def _wait_out(self, error: Json) -> None:
        if "max_output_tokens" in error["message"]:
            self._turns.end_reply(None, cut_off=True)
        if await self._rate_limit.wait(status_of(error)):
            return
        spent = self._retries >= self._toolkit.options.max_retries
        if spent or status_of(error) not in _NOT_RETRIED_BY_CODEX:
            raise failure(error, self._access, self._relay.refusal if self._relay else None)
        self._note_retry(error)
        await asyncio.sleep(backoff_s(self._retries))

    def _note_retry(self, error: Json) -> None:
        self._retries += 1
        self._toolkit.log(
            f"retry {self._retries}: {error.get('additionalDetails') or error['message']}"
        )
        self._turns.break_reply()

    def _on_event(self, method: str, event: Json) -> None:
        if method.startswith("item/") and event.get("item", {}).get("type") == "contextCompaction":
            self._compacting = method == "item/started"
            if not self._compacting:
                self._toolkit.report_compaction()
        elif method == "rawResponseItem/completed" and not self._compacting:
            self._on_item(event["item"])
        elif method == "rawResponse/completed":
            self._retries, usage = 0, self._usage(event.get("usage"))
            (self._turns.add_usage if self._compacting else self._turns.end_reply)(usage)
        elif method == "error" and event["willRetry"]:
            self._note_retry(event["error"])

    def _on_item(self, item: Json) -> None:
        if item.get("role") == "assistant" or item["type"] in ("reasoning", "function_call"):
            self._turns.add_part(item)
        if item.get("role") == "assistant":
            self._turns.add_text(_text(item))
        elif item["type"] == "function_call" and item["name"] in shell.TOOLS:
            self._turns.add_own_call(item["call_id"], item["name"], item["arguments"])
        elif item["type"] == "function_call":
            self._turns.add_call(item["call_id"], *self._ours(item))
        elif item["type"] == "function_call_output":
            output = item["output"]
            text = output if isinstance(output, str) else _text({"content": output})
            self._turns.add_result(item["call_id"], text)
        if item.get("status") == "incomplete":
            self._turns.end_reply(None, cut_off=True)

    def _ours(self, call: Json) -> tuple[str | None, Json | None]:
        """The tool and arguments of a call that Codex will pass on to us."""
        if call.get("namespace") == bridge.NAMESPACE and call["name"] in self._toolkit.tools:
            with contextlib.suppress(ValueError, RecursionError):
                if isinstance(arguments := json.loads(call["arguments"].strip() or "{}"), dict):
                    return call["name"], arguments
        return None, None

    def _usage(self, used: Mapping[str, int] | None) -> Usage:
        if not used:
            return Usage()
        tokens = Tokens(
            input=used["inputTokens"],
            output=used["outputTokens"],
            cache_read=used["cachedInputTokens"],
            cache_write=used.get("cacheWriteInputTokens") or 0,
        )
        usage = priced(tokens, self._codex.model or "", "openai")
        # The price tables have the standard tier only.
        return usage if self._codex.tier in (None, "default") else Usage(tokens=tokens)


async def converse(access: Access, prompts: PromptBundle, toolkit: PlannerToolkit) -> None:
    """Let Codex work until the run ends."""
    await _Conversation(access, toolkit).run(prompts)


async def ping(access: Access, options: Options) -> str:
    """The model's answer to the smallest request."""
    async with connect(access, options) as codex:
        await codex.start_thread(PING, {})
        reply = ""
        async for method, event in codex.turn([{"type": "text", "text": PING}]):
            if method == "rawResponseItem/completed" and event["item"].get("role") == "assistant":
                reply += _text(event["item"])
        error = event["turn"].get("error")
        if error and "max_output_tokens" not in error["message"]:
            raise failure(error, access)
        return reply
