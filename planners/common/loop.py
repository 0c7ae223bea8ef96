"""The loop of model requests and tool calls that the `api` and `chat` planners share."""

import asyncio
import re

from rpent_nb.planners.common.client import ModelClient
from rpent_nb.planners.common.conversation import Conversation, RequestLimits
from rpent_nb.planners.common.faults import ProviderFailure, RequestFailedError
from rpent_nb.planners.common.history import AnsweredCall, Content, Turn, portable_name, read_turns
from rpent_nb.planners.common.llm_defaults import PING
from rpent_nb.planners.common.model_rules import binds_reasoning
from rpent_nb.planners.common.replies import ModelReply, Nudges
from rpent_nb.planners.common.retries import Retries
from rpent_nb.planners.common.usage import context_window
from rpent_nb.record.transcript import RequestedCall
from rpent_nb.runner.planner_toolkit import PlannerToolkit
from rpent_nb.runner.prompts import PromptBundle

_FULL_WINDOW_FRACTION = 0.9
_STALE_REASONING = re.compile(
    r"invalid .?signature|bound to a different conversation|invalid_encrypted_content"
    r"|encrypted content .{0,80}could not be",
    re.I,
)


class ToolLoop:
    """Alternates between asking a model and running its tool calls, until the run ends.

    Args:
        client: Sends the requests.
        toolkit: The run's toolkit.
        prefix: Put before the model's name in the transcript, such as `anthropic:`.
        retries: Decides whether a failed request is sent again.
        nudges: Decides what follows a reply with no tool call.
    """

    def __init__(
        self,
        client: ModelClient,
        toolkit: PlannerToolkit,
        prefix: str,
        retries: Retries,
        nudges: Nudges,
    ) -> None:
        self._client = client
        self._toolkit = toolkit
        self._prefix = prefix
        self._retries = retries
        self._nudges = nudges
        self._source = f"{toolkit.options.planner} {toolkit.options.model}"
        self._context_window = context_window(client.model, client.provider, client.url)

    async def run(self, prompts: PromptBundle) -> None:
        """Run the loop from the opening prompt, or from a fork's history. It ends only by raising.

        Raises:
            RunEnded: When the model finishes, or the run reaches a limit or is stopped.
            PlannerError: If the provider fails, and retrying does not help.
        """
        toolkit = self._toolkit
        conversation = self._start_conversation(prompts)
        async with self._client:
            while True:
                conversation.turns[-1].then += map(Content, toolkit.inbox())
                reply = await self._ask(conversation)
                conversation.turns.append(await self._act_on(reply, conversation))
                self._keep_within_window(reply, conversation)

    def _start_conversation(self, prompts: PromptBundle) -> Conversation:
        toolkit = self._toolkit
        limits = self._client.limits()
        turns = read_turns(prompts.history, self._source, toolkit)
        if not prompts.history:
            turns[0].then.append(Content(prompts.user, toolkit.encode_images(prompts.images)))
        limits.images = min(filter(None, [limits.images, toolkit.options.max_images]), default=None)
        binds = binds_reasoning(self._client.model)
        return Conversation(
            prompts.system, toolkit.schemas, turns, limits, binds_reasoning=binds, log=toolkit.log
        )

    async def _ask(self, conversation: Conversation) -> ModelReply:
        """Request the next reply, adapting or retrying the request until it succeeds."""
        self._retries.reset()
        while True:
            conversation.prepare_request()
            self._toolkit.begin_request()
            try:
                return await self._client.ask(conversation)
            except RequestFailedError as error:
                if not self._adapt(error.failure, conversation):
                    await self._retries.wait_or_end(error.failure)
            finally:
                self._report_warnings()

    def _adapt(self, failure: ProviderFailure, conversation: Conversation) -> bool:
        """Change the next request to avoid this failure, and return whether that was possible."""
        if failure.kind == "too_large" and conversation.image_count > 1:
            conversation.limits.images = conversation.image_count - 1
            change: str | None = "sending fewer images"
        elif failure.kind not in ("fatal", "passing") or not failure.answered:
            change = None
        elif _STALE_REASONING.search(failure.message) and conversation.drop_reasoning():
            change = "leaving out the earlier reasoning"
        else:
            change = self._client.adapt(failure)
        if change:
            self._toolkit.log(f"{change}, because {failure.as_error(self._client.url)}")
        return change is not None

    def _report_warnings(self) -> None:
        for option, (value, text) in self._client.sampling.changes.items():
            self._toolkit.warn(text, **{option: value})
        for text in self._client.warnings:
            self._toolkit.warn(text)

    async def _act_on(self, reply: ModelReply, conversation: Conversation) -> Turn:
        """Record a reply, run its calls, and return the resulting turn."""
        toolkit = self._toolkit
        # In a truncated reply, the last call and the reasoning may be incomplete too.
        is_complete = not (reply.cut_off or reply.ending)
        native = conversation.native(self._source, reply.parts) if is_complete else None
        calls = reply.calls if is_complete else []
        model = self._prefix + reply.model
        requested = [RequestedCall.of(call.tool, call.arguments, call.id) for call in reply.calls]
        toolkit.report_turn(
            reply.text,
            reply.usage,
            native,
            reasoning=reply.reasoning,
            model=model,
            calls=requested,
            is_complete=is_complete,
        )
        if reply.ending:
            self._retries.end(reply.ending)
        full_text = reply.reasoning + reply.text
        nudge = self._nudges.after(full_text, made_calls=bool(calls), cut_off=reply.cut_off)
        results = [
            await asyncio.to_thread(toolkit.dispatch_raw, call.tool, call.arguments, call.id)
            for call in calls
        ]
        # Check the turn limit now, to avoid rendering images for a request that is never sent.
        toolkit.begin_turn()
        turn = Turn(reply.text, native)
        for call, result in zip(calls, results, strict=True):
            content = Content(result.text, toolkit.encode_images(result.images))
            tool = portable_name(call.tool)
            failed = result.error is not None
            turn.calls.append(AnsweredCall(call.id, tool, call.parsed, content, failed))
        if nudge:
            toolkit.report_prompt(nudge)
            turn.then.append(Content(nudge))
        return turn

    def _keep_within_window(self, reply: ModelReply, conversation: Conversation) -> None:
        """Prune images if the last request and its reply nearly filled the context window."""
        used_tokens = reply.usage.tokens.input + reply.usage.tokens.output
        if self._context_window and used_tokens > self._context_window * _FULL_WINDOW_FRACTION:
            reason = (
                f"the context holds {self._context_window:,} tokens, and {used_tokens:,} are used"
            )
            conversation.prune(reason, conversation.image_count)


async def ping(client: ModelClient) -> str:
    """Send a minimal request to check the connection, and return the reply's text.

    Raises:
        PlannerError: If the request fails.
    """
    turns = [Turn(then=[Content(PING)])]
    conversation = Conversation("", [], turns, RequestLimits(), binds_reasoning=False, log=print)
    async with client:
        while True:
            try:
                return (await client.ask(conversation)).text
            except RequestFailedError as error:
                if not client.adapt(error.failure):
                    raise error.failure.as_error(client.url) from error
