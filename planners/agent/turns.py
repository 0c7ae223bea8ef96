"""Match the model replies that an agent SDK reports with the tool calls that it makes over MCP."""

import asyncio
import contextlib
import functools
from collections.abc import Awaitable, Callable, Coroutine, Mapping
from dataclasses import dataclass, field
from typing import Any

from mcp import types

from rpent_nb._util.sanitize import clip_oversized
from rpent_nb.errors import RunEnded
from rpent_nb.planners.common import mcp_server
from rpent_nb.planners.common.faults import ProviderFailure
from rpent_nb.planners.common.llm_defaults import NUDGE, NUDGES, Json
from rpent_nb.planners.common.replies import CUT_OFF_NUDGE, Nudges
from rpent_nb.planners.common.retries import Retries
from rpent_nb.record.run_record import Usage
from rpent_nb.record.transcript import ProviderReply, RequestedCall
from rpent_nb.runner.planner_toolkit import PlannerToolkit
from rpent_nb.tools.result import ToolResult

Arguments = Mapping[str, Any]

_LATE_USAGE_S = 1.5


class RestartAgent(Exception):  # noqa: N818 - it is a signal, not a fault
    """The agent must be started again from the transcript, before it sends another request."""


@dataclass(eq=False)
class _OpenCall:
    """A call to one of our tools that the agent has no answer to yet.

    Attributes:
        id: The model's id for the call, which may not be unique.
        arguments: Set only if the call may be run before the agent requests it.
        is_released: Whether its reply has been counted as a turn, so that it may run.
        is_cut: Whether its reply was truncated, so that it must not run.
        is_claimed: Whether the agent has requested it over MCP.
        result: Set if it ran before the agent requested it.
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
    """The model reply that is currently streaming in.

    Attributes:
        calls: Every call that it asks for, including those that the agent answers itself.
        early_results: Callbacks that record the results which the agent produced before the reply
            ended. They run once the reply is counted, to keep the transcript in order.
        is_counted: Whether the reply has been reported as a turn.
    """

    texts: list[str] = field(default_factory=list)
    reasoning: list[str] = field(default_factory=list)
    parts: list[Json] = field(default_factory=list)
    calls: list[RequestedCall] = field(default_factory=list)
    early_results: list[Callable[[], None]] = field(default_factory=list)
    has_calls: bool = False
    is_counted: bool = False


class Turns:
    """Makes an agent follow the order of `ToolLoop`: count a reply, then run its calls in order.

    An agent requests a call as soon as it has streamed in, so the call is held until its reply has
    ended. When the run is over, the last call gets no answer, because the agent would send that
    answer to the model in another request.

    Args:
        toolkit: The run's toolkit.
        retries: Ends the run after a refusal or a context overflow.
        id_key: The key under which the agent puts a call's id in the MCP request's metadata.
        patience_s: How long a call waits for its reply to end, before it runs anyway.
        steer: Sends a person's message to the agent.

    Attributes:
        source: The agent and its model, recorded with each reply in the agent's own format.
        prefix: A hash of the prompt, tools and image size, if the model binds its reasoning to
            them.
        model: The model that the latest reply names.
        total: The run's tokens and cost so far.
        needs_restart: Set this to have `supervise` raise `RestartAgent` once a reply's calls have
            all run. The agent never gets the last result, so it sends no further request.
    """

    def __init__(
        self,
        toolkit: PlannerToolkit,
        retries: Retries,
        id_key: str,
        patience_s: float,
        steer: Callable[[str], Awaitable[object]],
    ) -> None:
        self._toolkit = toolkit
        self._retries = retries
        self._id_key = id_key
        self._patience_s = patience_s
        self._steer = steer
        self.source = ""
        self.prefix: str | None = None
        self.model: str | None = None
        self._call_error: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        self._closed = asyncio.Event()
        self._lock = asyncio.Lock()
        self.total = Usage(cost=0)
        self.needs_restart = False
        self._nudges = Nudges(toolkit, NUDGES)
        self._nudge = NUDGE
        self._reply = _Reply()
        self._between_replies = asyncio.Event()
        self._open: list[_OpenCall] = []
        self._released = asyncio.Event()
        # Maps the id of each call that the agent may answer itself to the text that precedes its
        # answer in the transcript.
        self._result_prefixes: dict[str, str] = {}

    async def supervise(self, conversation: Coroutine[Any, Any, None]) -> None:
        """Run the coroutine that follows the agent, until it returns or a tool call ends the run.

        An exception from either of them is raised here.
        """
        task = asyncio.ensure_future(conversation)
        try:
            await asyncio.wait([task, self._call_error], return_when=asyncio.FIRST_COMPLETED)
            if self._call_error.done():
                self._call_error.result()
            else:
                task.result()
        finally:
            self._call_error.cancel()
            task.cancel()
            await asyncio.gather(task, return_exceptions=True)

    def add_part(self, part: Json) -> None:
        """Record a piece of the current reply, which may be reasoning, in the agent's format."""
        self._reply.parts.append(part)

    def add_text(self, text: str) -> None:
        """Record a piece of the current reply's message."""
        self._reply.texts.append(text)

    def add_reasoning(self, text: str) -> None:
        """Record a piece of the current reply's reasoning, or a note between its calls."""
        self._reply.reasoning.append(text)

    def add_request(self, call_id: str, name: str, arguments: Arguments | str) -> None:
        """Record for the transcript that the current reply asks for a call, whoever answers it.

        Args:
            call_id: The model's id for the call.
            name: The tool's name. The agent's prefix for our tools is removed.
            arguments: A mapping, or JSON text just as the model sent it.
        """
        tool = name.removeprefix(f"{mcp_server.NAMESPACE}__")
        self._reply.calls.append(RequestedCall.of(tool, arguments, call_id))

    def add_call(self, call_id: str, name: str | None, arguments: Arguments | None = None) -> None:
        """Record a tool call in the current reply.

        Args:
            call_id: The model's id for the call.
            name: Our tool's name, or None if the agent will answer the call itself.
            arguments: Give these if the agent may request calls out of order. The call then runs
                before any later one, even if it has not been requested yet.
        """
        self._reply.has_calls = True
        self._result_prefixes[call_id] = ""
        if name is not None:
            self._open.append(_OpenCall(call_id, name, arguments))
            if self._reply.is_counted:
                self._release()

    def add_builtin_call(self, call_id: str, name: str, arguments: str) -> None:
        """Record a call to one of the agent's built-in tools, with its arguments as JSON text."""
        self._reply.has_calls = True
        self._result_prefixes[call_id] = f"{name}({arguments}) gave:\n"

    def add_result(self, call_id: str, text: str, native: Json) -> None:
        """Note that the agent has a call's result, and record it unless one of our tools gave it.

        Args:
            call_id: The model's id for the call.
            text: The result as text.
            native: The result in the agent's own format, for a fork.
        """
        if call_id not in self._result_prefixes:
            return
        self._open = [call for call in self._open if call.id != call_id or call.is_claimed]
        # The agent's answer to a bad call may quote all of it.
        text = self._result_prefixes.pop(call_id) + clip_oversized(text)
        kept = ProviderReply(source=self.source, parts=[clip_oversized(native)])
        report = functools.partial(self._toolkit.report_prompt, text, call_id=call_id, native=kept)
        if self._reply.has_calls and not self._reply.is_counted:
            self._reply.early_results.append(report)
        else:
            report()

    def add_usage(self, usage: Usage) -> None:
        """Add tokens that were spent outside a turn, for example to summarise the conversation."""
        self.total += usage
        self._toolkit.report_total(self.total)

    def end_reply(
        self, usage: Usage | None, *, cut_off: bool = False, ending: ProviderFailure | None = None
    ) -> None:
        """Count the current reply as a turn, and let its calls run.

        Args:
            usage: The reply's tokens and cost, if they are known.
            cut_off: Whether it was truncated at the token limit. If so, its calls are refused.
            ending: A refusal or a context overflow, which ends the run before any call.

        Raises:
            RunEnded: If the run is over, or ends because of this reply.
        """
        reply = self._reply
        self._between_replies.set()
        if not reply.is_counted:
            self._count(usage, is_complete=not (cut_off or ending))
        elif usage:
            self.add_usage(usage)
        if ending:
            self._retries.end(ending)
        self._retries.reset()
        full_text = "".join([*reply.reasoning, *reply.texts])
        made_calls = reply.has_calls and not cut_off
        self._nudge = self._nudges.after(full_text, made_calls=made_calls, cut_off=cut_off) or NUDGE
        for call in self._open:
            call.is_cut = cut_off and not call.is_released
        if not self._open:
            self._toolkit.begin_request()
        self._release()
        self._reply = _Reply()

    def break_reply(self) -> None:
        """Handle a reply whose stream broke off. It counts as a turn only if it has calls."""
        if self._reply.has_calls:
            self.end_reply(None)
        self._reply = _Reply()

    def nudge(self) -> list[str]:
        """Return the messages for an agent that stopped without calling `finish`.

        Returns:
            Any messages from a person, then a reminder to call a tool.

        Raises:
            RunEnded: If the run is over, or has no turn left.
        """
        self._toolkit.begin_request()
        messages = self._toolkit.inbox()
        self._toolkit.report_prompt(self._nudge)
        return [*messages, self._nudge]

    async def on_call(self, request: types.CallToolRequestParams) -> types.CallToolResult:
        """Answer an MCP tool call, once it may run. If it ends the run, wait for `close` first."""
        call_id = str((request.meta or {}).get(self._id_key))
        try:
            return await self._answer(call_id, request.name, request.arguments or {})
        except Exception as error:  # It is raised again in `supervise`.
            # The reply was counted early, so wait briefly for its usage.
            if self._reply.is_counted and not self._call_error.done():
                with contextlib.suppress(TimeoutError):
                    await asyncio.wait_for(self._between_replies.wait(), _LATE_USAGE_S)
            if not self._call_error.done():
                self._call_error.set_exception(error)
            await self._closed.wait()
            return mcp_server.refusal(str(error))

    def close(self) -> None:
        """Let the unanswered calls return. Call it once the agent has exited."""
        self._closed.set()
        self._released.set()

    async def _answer(self, call_id: str, name: str, arguments: Arguments) -> types.CallToolResult:
        call = await self._claim(call_id, name, arguments)
        async with self._lock:
            if self._call_error.done():
                raise RunEnded("The run has ended.")
            result = None if call.is_cut else await self._run_up_to(call, name, arguments)
            self._open.remove(call)
            if self.needs_restart and not self._open and not self._reply.is_counted:
                raise RestartAgent
            if not self._open:
                if not self._reply.is_counted:  # Otherwise the reply is still streaming in.
                    self._toolkit.begin_request()
                for message in self._toolkit.inbox():
                    await self._steer(message)
            self._toolkit.require_running()
            if result is None:
                return mcp_server.refusal(CUT_OFF_NUDGE)
            return await asyncio.to_thread(mcp_server.answer, self._toolkit, result)

    async def _claim(self, call_id: str, name: str, arguments: Arguments) -> _OpenCall:
        """Find the open call that the agent is requesting, and wait until it may run."""

        def claim() -> _OpenCall | None:
            unclaimed = [
                c for c in self._open if c.id == call_id and c.is_released and not c.is_claimed
            ]
            matching = (c for c in unclaimed if c.tool == name and c.arguments in (None, arguments))
            if found := next(matching, unclaimed[0] if unclaimed else None):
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
        # The reply did not end in time. Count it now, without its usage, so that the call can run.
        self._reply.has_calls = True
        if not self._reply.is_counted:
            self._between_replies.clear()
            self._count(None)
        self._release()
        if (call := claim()) is None:  # The agent never reported this call.
            call = _OpenCall(call_id, name, None, is_released=True, is_claimed=True)
            self._open.append(call)
        return call

    async def _run_up_to(self, call: _OpenCall, name: str, arguments: Arguments) -> ToolResult:
        """Run any earlier calls of the reply that are still to run, then return `call`'s result."""
        for earlier in self._open[: self._open.index(call)]:
            if earlier.result is None and earlier.arguments is not None:
                earlier.result = await self._dispatch(earlier.id, earlier.tool, earlier.arguments)
            elif earlier.result is None and not earlier.is_claimed:  # The agent has skipped it.
                self._open.remove(earlier)
        return call.result or await self._dispatch(call.id, name, arguments)

    async def _dispatch(self, call_id: str, name: str, arguments: Arguments) -> ToolResult:
        self._result_prefixes.pop(call_id, None)
        return await asyncio.to_thread(self._toolkit.dispatch_raw, name, arguments, call_id)

    def _count(self, usage: Usage | None, *, is_complete: bool = True) -> None:
        """Report the current reply as a turn."""
        reply = self._reply
        reply.is_counted = True
        self.total += usage or Usage(cost=0)
        self._toolkit.report_turn(
            "\n\n".join(reply.texts),
            usage,
            ProviderReply(source=self.source, parts=reply.parts, prefix=self.prefix),
            reasoning="\n\n".join(filter(None, reply.reasoning)),
            model=self.model,
            calls=reply.calls,
            is_complete=is_complete,
        )
        for report in reply.early_results:
            report()

    def _release(self) -> None:
        """Let all open calls run."""
        for call in self._open:
            call.is_released = True
        self._released.set()
