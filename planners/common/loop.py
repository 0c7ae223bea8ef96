"""The loop of requests and tool calls that `api` and `chat` share."""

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
from rpent_nb.runner.planner_toolkit import PlannerToolkit
from rpent_nb.runner.prompts import PromptBundle

_FULL_WINDOW_FRACTION = 0.9
_STALE_REASONING = re.compile(
    r"invalid .?signature|bound to a different conversation|invalid_encrypted_content"
    r"|encrypted content .{0,80}could not be",
    re.I,
)


class ToolLoop:
    """Takes turns with a model until the run ends.

    Args:
        client: Asks the model.
        toolkit: The run's.
        prefix: What goes before the model's name in the record, such as `anthropic:`.
        retries: Decides about faults.
        nudges: Decides about replies that make no call.
    """

    def __init__(
        self,
        client: ModelClient,
        toolkit: PlannerToolkit,
        prefix: str,
        retries: Retries,
        nudges: Nudges,
    ) -> None:
        self._client, self._toolkit, self._prefix = client, toolkit, prefix
        self._retries, self._nudges = retries, nudges
        self._source = f"{toolkit.options.planner} {toolkit.options.model}"
        self._window = context_window(client.model, client.provider, client.url)

    async def run(self, prompts: PromptBundle) -> None:
        """Go on from the prompts, or from their history. It ends by raising."""
        toolkit, conversation = self._toolkit, self._open(prompts)
        async with self._client:
            while True:
                conversation.turns[-1].then += map(Content, toolkit.inbox())
                reply = await self._ask(conversation)
                conversation.turns.append(await self._act_on(reply, conversation))
                self._keep_within_window(reply, conversation)

    def _open(self, prompts: PromptBundle) -> Conversation:
        toolkit, limits = self._toolkit, self._client.limits()
        turns = read_turns(prompts.history, self._source, toolkit)
        if not prompts.history:
            turns[0].then.append(Content(prompts.user, toolkit.encode_images(prompts.images)))
        limits.images = min(filter(None, [limits.images, toolkit.options.max_images]), default=None)
        binds = binds_reasoning(self._client.model)
        return Conversation(
            prompts.system, toolkit.schemas, turns, limits, binds_reasoning=binds, log=toolkit.log
        )

    async def _ask(self, conversation: Conversation) -> ModelReply:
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
        """Change the request so that it meets the rule that it broke, if we can."""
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
        for option, (used, text) in self._client.sampling.changes.items():
            self._toolkit.warn(text, **{option: used})
        for text in self._client.warnings:
            self._toolkit.warn(text)

    async def _act_on(self, reply: ModelReply, conversation: Conversation) -> Turn:
        """Record a reply, make its calls, and return the turn that they add."""
        toolkit = self._toolkit
        # The last call of a cut reply may be cut too, and so may its reasoning.
        is_whole = not (reply.cut_off or reply.ending)
        native = conversation.native(self._source, reply.parts) if is_whole else None
        calls, model = reply.calls if is_whole else [], self._prefix + reply.model
        toolkit.report_turn(reply.text, reply.usage, native, reasoning=reply.reasoning, model=model)
        if reply.ending:
            self._retries.end(reply.ending)
        said = reply.reasoning + reply.text
        nudge = self._nudges.after(said, made_calls=bool(calls), cut_off=reply.cut_off)
        results = [
            await asyncio.to_thread(toolkit.dispatch_raw, call.tool, call.arguments, call.id)
            for call in calls
        ]
        toolkit.begin_turn()  # Before images are drawn for a request that may never be sent.
        turn = Turn(reply.text, native)
        for call, result in zip(calls, results, strict=True):
            content = Content(result.text, toolkit.encode_images(result.images))
            tool, failed = portable_name(call.tool), result.error is not None
            turn.calls.append(AnsweredCall(call.id, tool, call.parsed, content, failed))
        if nudge:
            toolkit.report_prompt(nudge)
            turn.then.append(Content(nudge))
        return turn

    def _keep_within_window(self, reply: ModelReply, conversation: Conversation) -> None:
        used = reply.usage.tokens.input + reply.usage.tokens.output
        if self._window and used > self._window * _FULL_WINDOW_FRACTION:
            why = f"the context holds {self._window:,} tokens, and {used:,} are used"
            conversation.prune(why, conversation.image_count)


async def ping(client: ModelClient) -> str:
    """The model's answer to the smallest request. Raises `PlannerError` if there is none."""
    turns = [Turn(then=[Content(PING)])]
    conversation = Conversation("", [], turns, RequestLimits(), binds_reasoning=False, log=print)
    async with client:
        while True:
            try:
                return (await client.ask(conversation)).text
            except RequestFailedError as error:
                if not client.adapt(error.failure):
                    raise error.failure.as_error(client.url) from error
