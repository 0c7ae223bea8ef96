"""A client for Anthropic's Messages API, and the conversion of turns to its content blocks."""

import base64
from collections.abc import Iterable, Iterator

from rpent_nb.planners.common.client import ModelClient
from rpent_nb.planners.common.conversation import Conversation, RequestLimits
from rpent_nb.planners.common.faults import ProviderFailure
from rpent_nb.planners.common.history import AnsweredCall, Content, Turn, portable_name
from rpent_nb.planners.common.llm_defaults import Json
from rpent_nb.planners.common.model_rules import claude_fields
from rpent_nb.planners.common.replies import ModelCall, ModelReply, refusal
from rpent_nb.planners.common.usage import context_window

MANY_IMAGES_MAX_SIDE = 2000
"""The longest image side, in pixels, that the API accepts in a request with over 20 images."""

_MAX_REQUEST_BYTES = 32_000_000
_THINKING_TYPES = ("thinking", "redacted_thinking")
_CACHE_MARK = {"cache_control": {"type": "ephemeral"}}
_VERSION_WITH_TEMPERATURE = "2023-06-01"  # Later versions of the API refuse the field.


def content_blocks(content: Content) -> list[Json]:
    """Return a message's content blocks: the text, then each camera's name and image."""
    blocks: list[Json] = [{"type": "text", "text": content.caption}]
    for image in content.images:
        data = base64.b64encode(image.data).decode()
        source = {"type": "base64", "media_type": image.media_type, "data": data}
        blocks += [
            {"type": "text", "text": f"{image.camera}:"},
            {"type": "image", "source": source},
        ]
    return blocks


def reply_blocks(turn: Turn, native: Iterable[Json], tool_prefix: str = "") -> list[Json]:
    """Return a past reply's content blocks, without those that the API rejects.

    The API rejects blank text, stale thinking, and thinking at the end of a reply.

    Args:
        turn: The turn that holds the reply.
        native: The reply's original blocks. If there are none, they are built from `turn`.
        tool_prefix: Put before the tool name of each call that is not among `native`.
    """

    def write(call: AnsweredCall) -> Json:
        name = tool_prefix + call.tool
        return {"type": "tool_use", "id": call.id, "name": name, "input": call.arguments}

    blocks = turn.with_answered_calls(list(native) or [{"type": "text", "text": turn.text}], write)
    blocks = [block for block in blocks if block["type"] != "text" or block["text"].strip()]
    if not turn.keeps_reasoning:
        blocks = [block for block in blocks if block["type"] not in _THINKING_TYPES]
    while blocks and blocks[-1]["type"] in _THINKING_TYPES:
        blocks.pop()
    return blocks


def read_ending(stop: Json) -> ProviderFailure | None:
    """Return the refusal or context overflow that a reply stopped with, or None.

    Args:
        stop: A response body, or the last delta of a stream.
    """
    if stop.get("stop_reason") == "refusal":
        details = stop.get("stop_details") or {}
        return refusal(details.get("explanation") or details.get("category"))
    if stop.get("stop_reason") == "model_context_window_exceeded":
        return ProviderFailure("context_window", "the reply reached its end.")
    return None


class MessagesClient(ModelClient):
    """Sends Messages API requests, with prompt caching on and thinking summaries requested."""

    provider = "anthropic"
    path = "/v1/messages"

    def limits(self) -> RequestLimits:
        window = context_window(self.model, self.provider)
        images = 100 if window and window <= 200_000 else 600
        if self._options.image_side > MANY_IMAGES_MAX_SIDE:
            images = 20
        return RequestLimits(images, _MAX_REQUEST_BYTES)

    def _headers(self) -> dict[str, str]:
        if self.sampling.temperature is None:
            return {}
        return {"anthropic-version": _VERSION_WITH_TEMPERATURE}

    def _write(self, conversation: Conversation) -> Json:
        messages = [message for turn in conversation.turns for message in _messages(turn)]
        messages[-1]["content"][-1] |= _CACHE_MARK
        body = {"model": self.model, "max_tokens": self.max_tokens, "messages": messages}
        body |= claude_fields(self.sampling, self.max_tokens)
        if self.sampling.temperature is not None:
            body["temperature"] = self.sampling.temperature
        # Cache marks go on the blocks, because gateways reject a top-level `cache_control`.
        if conversation.system:
            body["system"] = [{"type": "text", "text": conversation.system, **_CACHE_MARK}]
        tools: list[Json] = [
            {"name": tool.name, "description": tool.description, "input_schema": tool.parameters}
            for tool in conversation.tools
        ]
        if tools:
            tools[-1] |= _CACHE_MARK
            body |= {"tools": tools, "tool_choice": {"type": "auto"}}
        return body

    def _read(self, body: Json, conversation: Conversation) -> ModelReply:
        content = body["content"] or []
        blocks: list[Json] = content
        if isinstance(content, str):
            blocks = [{"type": "text", "text": content}]
        calls = []
        for block in blocks:
            if block["type"] == "text":
                block["text"] = block.get("text") or ""
            elif block["type"] == "tool_use":
                call_id = conversation.unique_id(block.get("id"))
                call = ModelCall.read(call_id, block.get("name"), block.get("input"))
                block.update(id=call.id, name=portable_name(call.tool), input=call.parsed)
                calls.append(call)
        return ModelReply(
            text=_join_blocks(blocks, "text"),
            reasoning=_join_blocks(blocks, "thinking"),
            calls=calls,
            parts=blocks,
            model=self._served_model(body),
            cut_off=body.get("stop_reason") == "max_tokens",
            ending=read_ending(body),
        )


def _join_blocks(blocks: Iterable[Json], kind: str) -> str:
    return "\n\n".join(block[kind] for block in blocks if block["type"] == kind and block.get(kind))


def _messages(turn: Turn) -> Iterator[Json]:
    """Yield a turn's messages: the reply, then one user message with all that followed it."""
    if turn.has_reply:
        blocks = reply_blocks(turn, turn.native.parts if turn.native else ())
        yield {"role": "assistant", "content": blocks}
    user_blocks: list[Json] = [
        {"type": "tool_result", "tool_use_id": call.id, "content": call.result.text}
        | {"is_error": call.failed}
        for call in turn.calls
    ]
    user_blocks += [block for content in turn.user_messages() for block in content_blocks(content)]
    if user_blocks:
        yield {"role": "user", "content": user_blocks}
