"""Drive Codex through a run, and record its events as turns."""

import asyncio
import contextlib
import json
import secrets
from collections.abc import Mapping

from mcp import types
from starlette.applications import Starlette
from starlette.routing import Route

from rpent_nb.config.model_endpoint import ModelEndpoint
from rpent_nb.config.options import Options
from rpent_nb.errors import PlannerError
from rpent_nb.planners.agent.planner import LONGEST_CALL_S
from rpent_nb.planners.agent.turns import Turns
from rpent_nb.planners.codex import home, loopback, settings, shell
from rpent_nb.planners.codex.client import Codex, connect
from rpent_nb.planners.codex.failures import read_failure, server_name
from rpent_nb.planners.codex.items import history_items
from rpent_nb.planners.codex.options import CodexOptions
from rpent_nb.planners.codex.relay import Relay
from rpent_nb.planners.common import mcp_server
from rpent_nb.planners.common.faults import ProviderFailure
from rpent_nb.planners.common.history import read_turns
from rpent_nb.planners.common.llm_defaults import DEFAULT_URLS, PING, Json
from rpent_nb.planners.common.model_rules import Sampling
from rpent_nb.planners.common.replies import refusal
from rpent_nb.planners.common.responses_api import call_within_limit, reasoning_of, text_of
from rpent_nb.planners.common.retries import Retries
from rpent_nb.planners.common.usage import read_usage
from rpent_nb.record.run_record import Usage
from rpent_nb.runner.planner_toolkit import PlannerToolkit
from rpent_nb.runner.prompts import PromptBundle

# How long a call waits for its reply to end. It must be short, because Codex reports a broken
# stream only after that reply's calls are answered.
_PATIENCE_S = 2.0
_UNCOUNTED = Usage(cost=None)  # Codex passes on no token counts for a reply that was cut off.


def _input_item(part: mcp_server.Part) -> Json:
    """Convert MCP text or an MCP image to an item of a Codex message."""
    if isinstance(part, types.TextContent):
        return {"type": "text", "text": part.text}
    return {"type": "image", "url": f"data:{part.mime_type};base64,{part.data}"}


def _is_cut_off(error: Json) -> bool:
    return "reason: max_output_tokens" in f"{error['message']} {error.get('additionalDetails')}"


class _CodexConversation:
    """One run's exchange with Codex, whose events it passes on to `Turns`."""

    def __init__(self, access: ModelEndpoint, toolkit: PlannerToolkit) -> None:
        self._access = access
        self._toolkit = toolkit
        self._retries = Retries(toolkit, server_name(access))
        self._turns = Turns(toolkit, self._retries, "callId", _PATIENCE_S, self._steer)
        self._codex: Codex
        url = settings.versioned(access.url or DEFAULT_URLS["openai"])
        self._relay = None if home.uses_login(access) else Relay(url, access.key, toolkit.tools)
        self._compacting = False
        self._cut_is_counted = False  # Both an item and an error can report one truncated reply.

    async def run(self, prompts: PromptBundle) -> None:
        """Start Codex and our loopback server, and follow Codex until the run ends."""
        toolkit = self._toolkit
        token = secrets.token_urlsafe(32)
        toolkit.begin_request()
        parts = [] if prompts.history else mcp_server.parts(toolkit, prompts.user, prompts.images)
        async with contextlib.AsyncExitStack() as stack:
            url = await stack.enter_async_context(loopback.serve(self._app(), token))
            stack.callback(self._turns.close)
            workspace = toolkit.workspace if toolkit.options.runs_code else None
            connection = connect(self._access, toolkit.options, token, workspace)
            self._codex = await stack.enter_async_context(connection)
            await self._codex.start_thread(prompts.system, self._thread_config(url))
            self._report_settings()
            self._turns.model = self._codex.model
            self._turns.source = source = f"codex {self._codex.model}"
            if prompts.history:
                turns = read_turns(prompts.history, source, toolkit)
                await self._codex.inject(list(history_items(turns)))
            warning_logger = asyncio.ensure_future(self._log_warnings())
            stack.callback(warning_logger.cancel)
            await self._turns.supervise(self._follow([_input_item(part) for part in parts]))

    async def _steer(self, text: str) -> None:
        await self._codex.steer(text)

    def _report_settings(self) -> None:
        """Record the settings in effect, and warn of each option that Codex can't follow."""
        codex = self._codex
        toolkit = self._toolkit
        model = codex.model or ""
        entry = settings.catalogue_entry(model, codex.catalogue)
        context = settings.context(codex.config, entry)
        toolkit.report_model(model)
        toolkit.report_host(codex_context=context, own_tools=["shell"] if codex.workspace else [])
        if codex.shell_fault:
            toolkit.log(f"Codex has no shell, as it can't confine one: {codex.shell_fault}")
        for name, used in context.items():
            if (given := codex.config.get(name)) != used:
                text = f"Codex lowers {name} from {given:,} to {used:,}, to fit {model}'s context."
                toolkit.warn(text, **{f"codex_{name.replace('model_auto', 'auto')}": used})
        tier = toolkit.options.group(CodexOptions).codex_service_tier
        if tier not in (None, "default") and codex.tier is None:
            text = f"{model} has no service tier {tier}."
            toolkit.warn(text, codex_service_tier=None)
        sampling = Sampling(model, toolkit.options.reasoning_effort, None)
        if entry:
            sampling.limit_effort(
                [level["effort"] for level in entry["supported_reasoning_levels"]]
            )
        for option, (effort, text) in sampling.changes.items():
            codex.turn_settings["effort"] = effort
            toolkit.warn(text, **{option: effort})

    def _app(self) -> Starlette:
        """Return the web app that Codex connects to: our MCP server, and any relay."""
        loop = asyncio.get_running_loop()
        routes = []

        async def on_call(request: types.CallToolRequestParams) -> types.CallToolResult:
            call = asyncio.run_coroutine_threadsafe(self._turns.on_call(request), loop)
            return await asyncio.wrap_future(call)

        if self._relay:
            routes.append(Route("/v1/responses", self._relay.forward, methods=["POST"]))
        server = mcp_server.make_server(self._toolkit.schemas, on_call)
        return server.streamable_http_app(session_idle_timeout=None, custom_starlette_routes=routes)

    def _thread_config(self, url: str) -> Json:
        """Return the settings that point Codex at our loopback server, at `url`."""
        server = {
            "url": f"{url}/mcp",
            "bearer_token_env_var": settings.TOKEN_VARIABLE,
            "required": True,
            "startup_timeout_sec": 60,
            "tool_timeout_sec": LONGEST_CALL_S,
            "default_tools_approval_mode": "approve",
            "omit_tools_from": ["deferred", "code_mode"],
        }
        config: Json = {f"mcp_servers.{mcp_server.NAME}": server}
        if self._relay:
            model, catalogue = self._codex.model, self._codex.catalogue
            self._relay.is_plain = bool(model and not settings.catalogue_entry(model, catalogue))
            config |= settings.relay_settings(f"{url}/v1")
        return config

    async def _log_warnings(self) -> None:
        async for text in self._codex.warnings():
            self._toolkit.log(text)

    async def _follow(self, items: list[Json]) -> None:
        """Send the opening message, then handle Codex's events until the run ends."""
        items += [{"type": "text", "text": message} for message in self._toolkit.inbox()]
        while True:
            async for method, event in self._codex.turn(items):
                await self._on_event(method, event)
            error = event["turn"].get("error")
            if error and not _is_cut_off(error):
                await self._prepare_retry(error)
                items = []
            elif error or event["turn"]["status"] == "completed":
                items = [{"type": "text", "text": text} for text in self._turns.nudge()]
            else:
                raise PlannerError(f"Codex left its turn {event['turn']['status']}.")

    def _failure(self, error: Json) -> ProviderFailure:
        return read_failure(error, self._access, self._relay.failure if self._relay else None)

    async def _prepare_retry(self, error: Json) -> None:
        """Prepare to retry a failed turn, by changing a setting or waiting, or end the run."""
        failure = self._failure(error)
        if "summar" in failure.message and "summary" not in self._codex.turn_settings:
            self._codex.turn_settings["summary"] = "none"  # Summaries need a verified account.
            self._toolkit.log(f"asking for no summary of the reasoning: {failure.message}")
            return
        self._turns.break_reply()
        await self._retries.wait_or_end(failure)  # Codex skips some transient faults.

    async def _on_event(self, method: str, event: Json) -> None:
        if method.startswith("item/") and event.get("item", {}).get("type") == "contextCompaction":
            self._compacting = method == "item/started"
            if not self._compacting:
                self._toolkit.report_compaction()
        elif method == "rawResponseItem/completed" and not self._compacting:
            self._on_item(event["item"])
        elif method == "rawResponse/completed" and self._compacting:
            self._turns.add_usage(self._usage(event.get("usage")))
        elif method == "rawResponse/completed":
            self._end_reply(event.get("usage"))
        elif method == "model/rerouted":
            self._turns.model = event["toModel"]
        elif method == "error" and _is_cut_off(event["error"]):
            if not self._cut_is_counted:
                self._turns.end_reply(_UNCOUNTED, cut_off=True)
            self._cut_is_counted = False
        elif method == "error" and event["willRetry"]:
            await self._retries.follow_agent(self._failure(event["error"]))
            self._turns.break_reply()

    def _end_reply(self, used: Mapping[str, int] | None) -> None:
        ending = None
        if self._relay:
            self._turns.model = self._relay.model or self._turns.model
            ending = refusal(self._relay.refusal) if self._relay.refusal else None
        self._turns.end_reply(self._usage(used), ending=ending)

    def _on_item(self, item: Json) -> None:
        if item["type"] == "function_call":
            item = call_within_limit(item)
            self._turns.add_request(item["call_id"], item["name"], item["arguments"])
        if item.get("role") == "assistant" or item["type"] in ("reasoning", "function_call"):
            self._turns.add_part(item)
        if item.get("role") == "assistant":
            self._turns.add_text(text_of(item["content"]))
        elif item["type"] == "reasoning":
            self._turns.add_reasoning(reasoning_of(item))
        elif item["type"] == "function_call" and item["name"] in shell.TOOLS:
            self._turns.add_builtin_call(item["call_id"], item["name"], item["arguments"])
        elif item["type"] == "function_call":
            self._turns.add_call(item["call_id"], *self._parse_our_call(item))
        elif item["type"] == "function_call_output":
            output = item["output"]
            self._turns.add_result(item["call_id"], text_of(output), {"output": output})
        if item.get("status") == "incomplete" and not self._cut_is_counted:
            self._cut_is_counted = True
            self._turns.end_reply(_UNCOUNTED, cut_off=True)

    def _parse_our_call(self, call: Json) -> tuple[str | None, Json | None]:
        """Return a call's tool and arguments if Codex will pass it on to us, or (None, None)."""
        if call.get("namespace") == mcp_server.NAMESPACE and call["name"] in self._toolkit.tools:
            with contextlib.suppress(ValueError, RecursionError):
                if isinstance(arguments := json.loads(call["arguments"].strip() or "{}"), dict):
                    return call["name"], arguments
        return None, None

    def _usage(self, used: Mapping[str, int] | None) -> Usage:
        used = used or {}
        details = {
            "cached_tokens": used.get("cachedInputTokens"),
            "cache_write_tokens": used.get("cacheWriteInputTokens"),
        }
        counts = {
            "input_tokens": used.get("inputTokens"),
            "output_tokens": used.get("outputTokens"),
        }
        model = self._turns.model or ""
        url = self._access.url
        usage = read_usage({**counts, "input_tokens_details": details}, model, "openai", url)
        # The price tables have the standard tier only.
        return usage if self._codex.tier in (None, "default") else Usage(tokens=usage.tokens)


async def converse(access: ModelEndpoint, prompts: PromptBundle, toolkit: PlannerToolkit) -> None:
    """Run Codex on the task until the run ends.

    Raises:
        RunEnded: When the model finishes, or the run reaches a limit or is stopped.
        PlannerError: If Codex or its provider fails.
    """
    await _CodexConversation(access, toolkit).run(prompts)


async def ping(access: ModelEndpoint, options: Options) -> str:
    """Send a minimal request through Codex, and return the reply's text.

    Raises:
        PlannerError: If the request fails.
    """
    async with connect(access, options) as codex:
        await codex.start_thread(PING, {"model_reasoning_summary": "none"})
        reply = ""
        async for method, event in codex.turn([{"type": "text", "text": PING}]):
            if method == "rawResponseItem/completed" and event["item"].get("role") == "assistant":
                reply += text_of(event["item"]["content"])
        error = event["turn"].get("error")
        if error and not _is_cut_off(error):
            raise read_failure(error, access).as_error(server_name(access))
        return reply
