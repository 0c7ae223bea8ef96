"""Match an agent's account of its model's replies with the calls that it makes over MCP."""

import asyncio
import collections
import contextlib
from collections.abc import Awaitable, Callable, Coroutine, Mapping
from typing import Any

from mcp import types

from rpent_nb.errors import RunEnded
from rpent_nb.options import NUDGES
from rpent_nb.planner_toolkit import PlannerToolkit
from rpent_nb.planners import bridge
from rpent_nb.planners.online import NUDGE
from rpent_nb.result import Limit, Usage
from rpent_nb.tool_result import ToolResult
from rpent_nb.transcript import Native

Arguments = Mapping[str, Any]

_LATE_USAGE_S = 1.5


class Turns:
    """Gives an agent's loop the order of our own: a reply is counted, then its calls run in order.

    An agent makes a call as soon as it has streamed in, so the call is held until its reply has
    ended. When the run is over, the last call gets no answer: the agent would send it to the model.

    Args:
        toolkit: The run's.
        id_key: Where in a call's metadata the agent puts the call's id.
        patience_s: How long a call waits for the end of its reply.
        steer: Passes a person's words to the agent.

    Attributes:
        source: The agent and its model, for the replies that are kept in the agent's own form.
    """

    def __init__(
        self,
        toolkit: PlannerToolkit,
        id_key: str,
        patience_s: float,
        steer: Callable[[str], Awaitable[object]],
    ) -> None:
        self._toolkit, self._id_key, self.source = toolkit, id_key, ""
        self._patience_s, self._steer = patience_s, steer
        self._over: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        self._closed = asyncio.Event()
        self._lock = asyncio.Lock()
        self._total = Usage(cost=0)
        self._silent = 0
        # The reply that is streaming in.
        self._texts: list[str] = []
        self._parts: list[dict[str, Any]] = []
        self._has_calls = self._counted = False
        self._between_replies = asyncio.Event()
        # Calls by id: not yet run, run but not yet asked for, and not yet answered by us.
        self._waiting: dict[str, tuple[str, Arguments | None]] = {}
        self._results: dict[str, ToolResult] = {}
        self._unanswered: dict[str, str] = {}
        self._cleared = collections.defaultdict[str, asyncio.Event](asyncio.Event)

    async def supervise(self, conversation: Coroutine[Any, Any, None]) -> None:
        """Run the agent's side until it ends, or a call ends the run."""
        task = asyncio.ensure_future(conversation)
        try:
            await asyncio.wait([task, self._over], return_when=asyncio.FIRST_COMPLETED)
            (self._over if self._over.done() else task).result()
        finally:
            self._over.cancel()
            task.cancel()
            await asyncio.gather(task, return_exceptions=True)

    def add_part(self, part: dict[str, Any]) -> None:
        """Keep a piece of the reply, its reasoning included, as the agent has it."""
        self._parts.append(part)

    def add_text(self, text: str) -> None:
        """The reply says something."""
        self._texts.append(text)

    def add_call(self, call_id: str, name: str | None, arguments: Arguments | None = None) -> None:
        """The reply makes a call.

        Args:
            call_id: The model's id for it.
            name: Our tool's name, or None if the agent will answer the call itself.
            arguments: From an agent that may make calls out of order. The call then runs before
                any later one, even if it has not been asked for yet.
        """
        self._has_calls = True
        self._unanswered[call_id] = ""
        if name is not None:
            self._waiting[call_id] = (name, arguments)
            if self._counted:
                self._cleared[call_id].set()

    def add_own_call(self, call_id: str, name: str, arguments: str) -> None:
        """The reply calls one of the tools that the agent has kept."""
        self._has_calls = True
        self._unanswered[call_id] = f"{name}({arguments}) gave:\n"

    def add_result(self, call_id: str, text: str) -> None:
        """The agent has a call's result. If it answered the call itself, the transcript says so."""
        if call_id in self._unanswered:
            self._waiting.pop(call_id, None)
            self._toolkit.report_prompt(self._unanswered.pop(call_id) + text)

    def add_usage(self, usage: Usage) -> None:
        """Tokens were spent outside a turn, for example on a summary of the conversation."""
        self._total += usage
        self._toolkit.report_total(self._total)

    def end_reply(self, usage: Usage | None, *, cut_off: bool = False) -> None:
        """The reply is complete. None of the calls of one that was cut off is made."""
        self._between_replies.set()
        if not self._counted:
            self._count(usage)
        elif usage:
            self.add_usage(usage)
        if cut_off:
            self.end("max_tokens")
        self._silent = 0 if self._has_calls else self._silent + 1
        if self._silent > NUDGES:
            self.end("no_tool_call")
        if not (self._waiting or self._results or self._lock.locked()):
            self._toolkit.begin_turn()
        self._release()
        self._texts, self._parts, self._has_calls, self._counted = [], [], False, False

    def break_reply(self) -> None:
        """The stream broke off. It counts as a turn only if the agent goes on to make its calls."""
        if self._has_calls:
            self.end_reply(None)
        self._texts, self._parts = [], []

    def end(self, limit: Limit) -> None:
        """End the run at a limit."""
        self._toolkit.report_limit(limit)
        raise RunEnded(limit)

    def nudge(self) -> str:
        """What to say to an agent that has come to rest without finishing."""
        self._toolkit.begin_turn()
        words = self._toolkit.inbox()
        self._toolkit.report_prompt(NUDGE)
        return "\n\n".join([*words, NUDGE])

    async def on_call(self, request: types.CallToolRequestParams) -> types.CallToolResult:
        """Answer a call that came over MCP."""
        call_id = str((request.meta or {}).get(self._id_key))
        try:
            return await self._answer(call_id, request.name, request.arguments or {})
        except Exception as error:  # It is raised again in `supervise`.
            if self._counted and not self._over.done():  # The reply's usage is yet to come.
                with contextlib.suppress(TimeoutError):
                    await asyncio.wait_for(self._between_replies.wait(), _LATE_USAGE_S)
            if not self._over.done():
                self._over.set_exception(error)
            await self._closed.wait()
            return bridge.refusal(str(error))

    def close(self) -> None:
        """The agent has gone, so the calls that it left open can end."""
        self._closed.set()
        for cleared in self._cleared.values():
            cleared.set()

    async def _answer(self, call_id: str, name: str, arguments: Arguments) -> types.CallToolResult:
        try:
            await asyncio.wait_for(self._cleared[call_id].wait(), self._patience_s)
        except TimeoutError:
            self._has_calls = True
            if not self._counted:
                self._between_replies.clear()
                self._count(None)
            self._release()
        async with self._lock:
            if self._over.done():
                raise RunEnded("The run has ended.")
            self._cleared.pop(call_id, None)
            self._unanswered.pop(call_id, None)
            result = await self._run_up_to(call_id, name, arguments)
            if not (self._waiting or self._results):
                if not self._counted:  # Otherwise the reply is still streaming in.
                    self._toolkit.begin_turn()
                for words in self._toolkit.inbox():
                    await self._steer(words)
            self._toolkit.require_running()
            return await asyncio.to_thread(bridge.answer, self._toolkit, result)

    async def _run_up_to(self, call_id: str, name: str, arguments: Arguments) -> ToolResult:
        if call_id in self._results:
            return self._results.pop(call_id)
        while call_id in self._waiting:
            first = next(iter(self._waiting))
            tool, given = self._waiting.pop(first)
            if first != call_id and given is not None:
                self._results[first] = await self._dispatch(first, tool, given)
        return await self._dispatch(call_id, name, arguments)

    async def _dispatch(self, call_id: str, name: str, arguments: Arguments) -> ToolResult:
        return await asyncio.to_thread(self._toolkit.dispatch_raw, name, arguments, call_id)

    def _count(self, usage: Usage | None) -> None:
        self._counted = True
        self._total += usage or Usage(cost=0)
        native = Native(source=self.source, parts=self._parts)
        self._toolkit.report_turn("\n\n".join(self._texts), usage, native)

    def _release(self) -> None:
        for call_id in self._waiting:
            self._cleared[call_id].set()
