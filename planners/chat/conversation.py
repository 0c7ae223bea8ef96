"""The loop of requests and tool calls."""

import asyncio
import base64
import dataclasses
import json
import secrets
from collections.abc import Iterator, Sequence

from rpent_nb.access import Access
from rpent_nb.options import Options
from rpent_nb.planner_toolkit import PlannerToolkit
from rpent_nb.planners import handover
from rpent_nb.planners.chat.client import Chat, Used
from rpent_nb.planners.online import NUDGE, PING, PING_TOKENS, Json
from rpent_nb.planners.prices import priced
from rpent_nb.planners.rate_limit import RateLimit
from rpent_nb.prompt_bundle import PromptBundle
from rpent_nb.result import Tokens, Usage
from rpent_nb.transcript import EncodedImage


@dataclasses.dataclass
class _Call:
    id: str
    tool: str
    arguments: str
    result: str = ""
    images: Sequence[EncodedImage] = ()


def _user(text: str, images: Sequence[EncodedImage] = ()) -> Json:
    content: list[Json] = [{"type": "text", "text": text}]
    for image in images:
        url = f"data:{image.media_type};base64,{base64.b64encode(image.data).decode()}"
        content.append({"type": "text", "text": f"{image.camera}:"})
        content.append({"type": "image_url", "image_url": {"url": url}})
    return {"role": "user", "content": content if images else text}


def _turn(text: str, calls: Sequence[_Call]) -> Iterator[Json]:
    """A reply and its results. A tool message can hold no image, so those come after them all."""
    made = [
        {"id": c.id, "type": "function", "function": {"name": c.tool, "arguments": c.arguments}}
        for c in calls
    ]
    yield {"role": "assistant", "content": text, **({"tool_calls": made} if made else {})}
    for call in calls:
        yield {"role": "tool", "tool_call_id": call.id, "content": call.result}
    for number, call in enumerate(calls, 1):
        if call.images:
            yield _user(f"The images after {call.tool} (call {number} of your reply).", call.images)


def _opening(prompts: PromptBundle, toolkit: PlannerToolkit) -> Iterator[Json]:
    yield {"role": "system", "content": prompts.system}
    if not prompts.history:
        yield _user(prompts.user, toolkit.encode_images(prompts.images))
    for past in handover.replies(prompts.history, "chat"):
        calls = [
            _Call(
                c.id,
                c.tool,
                json.dumps(c.arguments),
                c.result.text,
                toolkit.recall_images(c.result),
            )
            for c in past.calls
        ]
        yield from _turn(past.text, calls) if past.text or calls else ()
        yield from (_user(message.text, toolkit.recall_images(message)) for message in past.then)


def _usage(used: Used | None, model: str) -> Usage:
    if used is None:
        return Usage()
    cached = (used.prompt_tokens_details and used.prompt_tokens_details.cached_tokens) or 0
    tokens = Tokens(input=used.prompt_tokens, output=used.completion_tokens, cache_read=cached)
    return priced(tokens, model, "openai")


async def converse(access: Access, prompts: PromptBundle, toolkit: PlannerToolkit) -> None:
    """Take turns with the model until the run ends, or the model stops calling tools."""
    tools = [{"type": "function", "function": dataclasses.asdict(one)} for one in toolkit.schemas]
    messages, silent_turns = list(_opening(prompts, toolkit)), 0
    async with Chat(access, toolkit.options, RateLimit(toolkit, always=True)) as chat:
        while True:
            messages += map(_user, toolkit.inbox())
            reply = await chat.ask(messages, tools)
            said = reply.choices[0].message
            toolkit.report_turn(said.text, _usage(reply.usage, access.model or ""))
            if reply.choices[0].finish_reason == "length":  # Its last call may be cut short.
                return toolkit.report_limit("max_tokens")
            silent_turns = 0 if said.tool_calls else silent_turns + 1
            if tools and silent_turns > toolkit.options.openai_nudges:
                return None

            calls = [
                _Call(c.id or f"call_{secrets.token_hex(8)}", c.function.name, c.function.arguments)
                for c in said.tool_calls or ()
            ]
            results = [
                await asyncio.to_thread(toolkit.dispatch_raw, call.tool, call.arguments, call.id)
                for call in calls
            ]
            toolkit.begin_turn()
            for call, result in zip(calls, results, strict=True):
                call.result, call.images = result.text, toolkit.encode_images(result.images)
            messages += _turn(said.text, calls)
            if silent_turns:
                toolkit.report_prompt(NUDGE)
                messages.append(_user(NUDGE))


async def ping(access: Access, options: Options) -> str:
    """The model's answer to the smallest request."""
    async with Chat(access, options.model_copy(update={"openai_max_tokens": PING_TOKENS})) as chat:
        return (await chat.ask([_user(PING)])).choices[0].message.text
