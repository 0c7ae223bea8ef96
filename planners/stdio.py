"""The planner behind `rpent mcp`, which serves the tools to an MCP client over stdin and stdout."""

import asyncio
from concurrent import futures
from pathlib import Path
from typing import Any

from mcp import MCPError, types
from mcp.server.stdio import stdio_server

from rpent_nb._util.async_thread import AsyncThread
from rpent_nb._util.signals import wait_interruptibly
from rpent_nb.config.options import Options
from rpent_nb.env.task_lookup import find_task
from rpent_nb.episode.tool_table import model_visible_tools
from rpent_nb.errors import RunEnded, UsageError, unknown_name_message
from rpent_nb.planners.common import mcp_server
from rpent_nb.runner.planner import Planner
from rpent_nb.runner.planner_toolkit import PlannerToolkit
from rpent_nb.runner.prompts import PromptBundle, render_prompts

__all__ = ["StdioPlanner"]

_PROMPT = types.Prompt(name="task", description="The robot's guide, its task and its cameras.")


class StdioPlanner(Planner):
    """Lets the MCP client that started this process make the tool calls.

    It starts serving before the scene has loaded, because clients give a server little time to
    start. It keeps serving after the run has ended, until the client disconnects.
    """

    reads = frozenset({"max_turns"})
    packages = ("mcp",)

    def __init__(self) -> None:
        self._run: futures.Future[tuple[PlannerToolkit, PromptBundle]] = futures.Future()
        self._serving: AsyncThread[None] | None = None
        self._lock = asyncio.Lock()

    def check(self, options: Options) -> None:
        if self._serving is None:
            raise UsageError("The mcp planner is started by an MCP client, with `rpent mcp`.")

    def listen(self, options: Options) -> None:
        """Start serving on stdin and stdout. Anything printed from now on goes to stderr.

        Args:
            options: The run's options, which determine the tools and prompts that are served.
        """
        robot, task = find_task(options)
        prompts = render_prompts(robot, task, options, None)
        server = mcp_server.make_server(
            (tool.schema for tool in model_visible_tools(robot, options).values()),
            self._call,
            # The task comes first, because some clients truncate the instructions.
            instructions=f"{prompts.user}\n\n{prompts.system}",
            on_list_prompts=self._list_prompts,
            on_get_prompt=self._get_prompt,
        )
        stdio_claimed: futures.Future[None] = futures.Future()

        async def serve() -> None:
            async with stdio_server() as (read_stream, write_stream):
                stdio_claimed.set_result(None)
                await server.run(read_stream, write_stream, server.create_initialization_options())

        self._serving = AsyncThread(serve, "rpent-mcp")
        futures.wait([stdio_claimed, self._serving.outcome], return_when=futures.FIRST_COMPLETED)

    def linger(self) -> None:
        """Block until the client disconnects. Call `listen` first."""
        assert self._serving
        wait_interruptibly(self._serving.join)
        self._serving.outcome.result()

    async def run(
        self, *, prompt_bundle: PromptBundle, toolkit: PlannerToolkit, output_dir: Path
    ) -> None:
        assert self._serving
        self._run.set_result((toolkit, prompt_bundle))
        while not self._serving.outcome.done():
            toolkit.require_running()
            await asyncio.sleep(0.05)
        self._serving.outcome.result()

    async def _wait_for_run(self) -> tuple[PlannerToolkit, PromptBundle]:
        """Wait until the scene has loaded and `run` has been called."""
        return await asyncio.shield(asyncio.wrap_future(self._run))

    async def _call(self, request: types.CallToolRequestParams) -> types.CallToolResult:
        async with self._lock:  # Calls that were sent together run in order.
            toolkit, _ = await self._wait_for_run()
            try:
                arguments = request.arguments or {}
                result = await asyncio.to_thread(toolkit.dispatch_raw, request.name, arguments)
            except RunEnded as error:
                return mcp_server.refusal(str(error))
            return await asyncio.to_thread(mcp_server.answer, toolkit, result)

    async def _list_prompts(self, _context: object, _request: object) -> types.ListPromptsResult:
        return types.ListPromptsResult(prompts=[_PROMPT])

    async def _get_prompt(self, _context: object, request: Any) -> types.GetPromptResult:
        if request.name != _PROMPT.name:
            raise MCPError(
                types.INVALID_PARAMS, unknown_name_message("prompt", request.name, [_PROMPT.name])
            )
        toolkit, prompts = await self._wait_for_run()
        text = f"{prompts.system}\n\n{prompts.user}"
        parts = await asyncio.to_thread(mcp_server.parts, toolkit, text, prompts.images)
        messages = [types.PromptMessage(role="user", content=part) for part in parts]
        return types.GetPromptResult(messages=messages)
