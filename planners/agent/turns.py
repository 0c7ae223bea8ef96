"""Match an agent's account of its model's replies with the calls that it makes over MCP."""

import asyncio
import contextlib
import functools
from collections.abc import Awaitable, Callable, Coroutine, Mapping
from dataclasses import dataclass, field
from typing import Any

from mcp import types

from rpent_nb.errors import RunEnded
from rpent_nb.planners.common import mcp_server
from rpent_nb.planners.common.faults import ProviderFailure
from rpent_nb.planners.common.llm_defaults import NUDGE, NUDGES, Json
from rpent_nb.planners.common.replies import CUT_OFF_NUDGE, Nudges
from rpent_nb.planners.common.retries import Retries
from rpent_nb.record.result import Usage
from rpent_nb.record.transcript import ProviderReply
from rpent_nb.runner.planner_toolkit import PlannerToolkit
from rpent_nb.tools.result import ToolResult

Arguments = Mapping[str, Any]

_LATE_USAGE_S = 1.5


@dataclass(eq=False)
class _OpenCall:
    """A call of our tools that the agent has yet to get an answer to. Its id may not be unique.

    Attributes:
        arguments: Known only if the call may be run before the agent asks for it.
        is_released: Whether its reply has been counted, so that it may run.
        is_cut: Whether its reply was cut off, so that it must not run.
        is_claimed: Whether the agent has asked for it.
        result: Set if it ran before the agent asked for it.
    """

    id: str
    tool: str
    arguments: Arguments | None
    is_released: bool = False
    is_cut: bool = False
    is_claimed: bool = False
    result: ToolResult | None = None


@dataclass
class _Reply:
    """The reply that is streaming in.

    Attributes:
        early_results: Each reports a result that the agent gave before the reply had ended.
    """

    texts: list[str] = field(default_factory=list)
    reasoning: list[str] = field(default_factory=list)
    parts: list[Json] = field(default_factory=list)
    early_results: list[Callable[[], None]] = field(default_factory=list)
    has_calls: bool = False
    is_counted: bool = False


class Turns:
    """Gives an agent's loop the order of our own: a reply is counted, then its calls run in order.

    An agent makes a call as soon as it has streamed in, so the call is held until its reply has
    ended. When the run is over, the last call gets no answer: the agent would send it to the model.

    Args:
        toolkit: The run's.
        retries: Ends the run after a refusal or an overflow.
        id_key: Where in a call's metadata the agent puts the call's id.
        patience_s: How long a call waits for the end of its reply.
        steer: Passes a person's words to the agent.

    Attributes:
        source: The agent and its model, for the replies that are kept in the agent's own form.
        prefix: For a model that binds its reasoning, a hash of the prompt, tools and image size.
        model: The model that the latest reply names.
    """

    def __init__(
        self,
        toolkit: PlannerToolkit,
        retries: Retries,
        id_key: str,
        patience_s: float,
        steer: Callable[[str], Awaitable[object]],
    ) -> None:
        self._toolkit, self._retries, self._id_key = toolkit, retries, id_key
        self._patience_s, self._steer = patience_s, steer
        self.source = ""
        self.prefix: str | None = None
        self.model: str | None = None
        self._over: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        self._closed = asyncio.Event()
        self._lock = asyncio.Lock()
        self._total = Usage(cost=0)
        self._nudges, self._nudge = Nudges(toolkit, NUDGES), NUDGE
        self._reply = _Reply()
        self._between_replies = asyncio.Event()
        self._open: list[_OpenCall] = []
        self._released = asyncio.Event()
        # The calls that the agent may answer itself, each with how to introduce that answer.
        self._not_ours: dict[str, str] = {}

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

    def add_part(self, part: Json) -> None:
        """Keep a piece of the reply, its reasoning included, as the agent has it."""
        self._reply.parts.append(part)

    def add_text(self, text: str) -> None:
        """The reply says something."""
        self._reply.texts.append(text)

    def add_reasoning(self, text: str) -> None:
        """The reply shows some reasoning, or a note between calls."""
        self._reply.reasoning.append(text)

    def add_call(self, call_id: str, name: str | None, arguments: Arguments | None = None) -> None:
        """The reply makes a call.

        Args:
            call_id: The model's id for it.
            name: Our tool's name, or None if the agent will answer the call itself.
            arguments: From an agent that may make calls out of order. The call then runs before
                any later one, even if it has not been asked for yet.
        """
        self._reply.has_calls = True
        self._not_ours[call_id] = ""
        if name is not None:
            self._open.append(_OpenCall(call_id, name, arguments))
            if self._reply.is_counted:
                self._release()

    def add_own_call(self, call_id: str, name: str, arguments: str) -> None:
        """The reply calls one of the tools that the agent has kept."""
        self._reply.has_calls = True
        self._not_ours[call_id] = f"{name}({arguments}) gave:\n"

    def add_result(self, call_id: str, text: str, native: Json) -> None:
        """The agent has a call's result. If no tool of ours gave it, the transcript says so."""
        if call_id not in self._not_ours:
            return
        self._open = [call for call in self._open if call.id != call_id or call.is_claimed]
        text, kept = (
            self._not_ours.pop(call_id) + text,
            ProviderReply(source=self.source, parts=[native]),
        )
        report = functools.partial(self._toolkit.report_prompt, text, call_id=call_id, native=kept)
        if self._reply.has_calls and not self._reply.is_counted:
            self._reply.early_results.append(report)
        else:
            report()

    def add_usage(self, usage: Usage) -> None:
        """Tokens were spent outside a turn, for example on a summary of the conversation."""
        self._total += usage
        self._toolkit.report_total(self._total)

    def end_reply(
        self, usage: Usage | None, *, cut_off: bool = False, ending: ProviderFailure | None = None
    ) -> None:
        """The reply is complete. No call is made if it was `cut_off`, or has an `ending`."""
        reply = self._reply
        self._between_replies.set()
        if not reply.is_counted:
            self._count(usage)
        elif usage:
            self.add_usage(usage)
        if ending:
            self._retries.end(ending)
        self._retries.reset()
        said, made_calls = (
            "".join([*reply.reasoning, *reply.texts]),
            reply.has_calls and not cut_off,
        )
        self._nudge = self._nudges.after(said, made_calls=made_calls, cut_off=cut_off) or NUDGE
        for call in self._open:
            call.is_cut = cut_off and not call.is_released
        if not self._open:
            self._toolkit.begin_request()
        self._release()
        self._reply = _Reply()

    def break_reply(self) -> None:
        """The stream broke off. It counts as a turn only if the agent goes on to make its calls."""
        if self._reply.has_calls:
            self.end_reply(None)
        self._reply = _Reply()

    def nudge(self) -> list[str]:
        """What to say to an agent that has come to rest without finishing."""
        self._toolkit.begin_request()
        words = self._toolkit.inbox()
        self._toolkit.report_prompt(self._nudge)
        return [*words, self._nudge]

    async def on_call(self, request: types.CallToolRequestParams) -> types.CallToolResult:
        """Answer a call that came over MCP."""
        call_id = str((request.meta or {}).get(self._id_key))
        try:
            return await self._answer(call_id, request.name, request.arguments or {})
        except Exception as error:  # It is raised again in `supervise`.
            if self._reply.is_counted and not self._over.done():  # Its usage is yet to come.
                with contextlib.suppress(TimeoutError):
                    await asyncio.wait_for(self._between_replies.wait(), _LATE_USAGE_S)
            if not self._over.done():
                self._over.set_exception(error)
            await self._closed.wait()
            return mcp_server.refusal(str(error))

    def close(self) -> None:
        """The agent has gone, so the calls that it left open can end."""
        self._closed.set()
        self._released.set()

    async def _answer(self, call_id: str, name: str, arguments: Arguments) -> types.CallToolResult:
        call = await self._claim(call_id, name, arguments)
        async with self._lock:
            if self._over.done():
                raise RunEnded("The run has ended.")
            result = None if call.is_cut else await self._run_up_to(call, name, arguments)
            self._open.remove(call)
            if not self._open:
                if not self._reply.is_counted:  # Otherwise the reply is still streaming in.
                    self._toolkit.begin_request()
                for words in self._toolkit.inbox():
                    await self._steer(words)
            self._toolkit.require_running()
            if result is None:
                return mcp_server.refusal(CUT_OFF_NUDGE)
            return await asyncio.to_thread(mcp_server.answer, self._toolkit, result)

    async def _claim(self, call_id: str, name: str, arguments: Arguments) -> _OpenCall:
        """Wait until the call that the agent asks for may run."""

        def claim() -> _OpenCall | None:
            free = [c for c in self._open if c.id == call_id and c.is_released and not c.is_claimed]
            alike = (c for c in free if c.tool == name and c.arguments in (None, arguments))
            if found := next(alike, free[0] if free else None):
                found.is_claimed = True
            return found

        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(self._patience_s):
                while not self._closed.is_set():
                    if call := claim():
                        return call
                    self._released.clear()
                    await self._released.wait()
        if self._closed.is_set():
            raise RunEnded("The run has ended.")
        self._reply.has_calls = True
        if not self._reply.is_counted:
            self._between_replies.clear()
            self._count(None)
        self._release()
        if (call := claim()) is None:  # The agent has not told us of it.
            self._open.append(call := _OpenCall(call_id, name, None, True, is_claimed=True))
        return call

    async def _run_up_to(self, call: _OpenCall, name: str, arguments: Arguments) -> ToolResult:
        for earlier in self._open[: self._open.index(call)]:
            if earlier.result is None and earlier.arguments is not None:
                earlier.result = await self._dispatch(earlier.id, earlier.tool, earlier.arguments)
            elif earlier.result is None and not earlier.is_claimed:  # The agent has skipped it.
                self._open.remove(earlier)
        return call.result or await self._dispatch(call.id, name, arguments)

    async def _dispatch(self, call_id: str, name: str, arguments: Arguments) -> ToolResult:
        self._not_ours.pop(call_id, None)
        return await asyncio.to_thread(self._toolkit.dispatch_raw, name, arguments, call_id)

    def _count(self, usage: Usage | None) -> None:
        reply = self._reply
        reply.is_counted = True
        self._total += usage or Usage(cost=0)
        self._toolkit.report_turn(
            "\n\n".join(reply.texts),
            usage,
            ProviderReply(source=self.source, parts=reply.parts, prefix=self.prefix),
            reasoning="\n\n".join(filter(None, reply.reasoning)),
            model=self.model,
        )
        for report in reply.early_results:
            report()

    def _release(self) -> None:
        for call in self._open:
            call.is_released = True
        self._released.set()
