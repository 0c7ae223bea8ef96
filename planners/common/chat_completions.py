"""A client for the Chat Completions API of OpenAI and the many servers compatible with it."""

import dataclasses
import json
import re
from collections.abc import Iterator
from typing import Any

from rpent_nb.config.options import Options
from rpent_nb.planners.common.chat_dialect import ChatDialect
from rpent_nb.planners.common.client import ModelClient
from rpent_nb.planners.common.conversation import Conversation, RequestLimits
from rpent_nb.planners.common.faults import ProviderFailure, RequestFailedError, classify
from rpent_nb.planners.common.history import AnsweredCall, Content, Turn, portable_name
from rpent_nb.planners.common.llm_defaults import Json
from rpent_nb.planners.common.model_rules import limit_openai_sampling
from rpent_nb.planners.common.replies import ModelCall, ModelReply, refusal, valid_arguments
from rpent_nb.planners.common.responses_api import text_of

_REASONING_FIELDS = ("reasoning_content", "reasoning", "reasoning_details")
_INLINE_REASONING = re.compile(r"\s*<(think|thought)>(.*?)(?:</\1>|\Z)\s*", re.DOTALL)
_ABORTED_REASONS = ("error", "abort", "insufficient_system_resource")
_FILTERED_REASONS = ("content_filter", "safety", "prohibited_content", "recitation", "refusal")


class ChatCompletionsClient(ModelClient):
    """Sends Chat Completions requests, echoing each past reply with all its original fields.

    Attributes:
        tool_choice: `auto`, or `required` to force a tool call in every reply.
        extra_body: Fields that are merged into every request. A value of None removes its field.
    """

    provider = "openai"
    path = "/chat/completions"

    def __init__(self, url: str, key: str | None, model: str, options: Options) -> None:
        super().__init__(url, key, model, options)
        self.tool_choice = "auto"
        self.extra_body: Json = {}
        self._dialect = ChatDialect.expected_of(url, model)

    def limits(self) -> RequestLimits:
        return RequestLimits(bytes=self._dialect.max_request_bytes)

    def adapt(self, failure: ProviderFailure) -> str | None:
        return self._dialect.learn(failure.message) or super().adapt(failure)

    def _write(self, conversation: Conversation) -> Json:
        self._fit_sampling()
        system = [{"role": "system", "content": conversation.system}] if conversation.system else []
        history = [message for turn in conversation.turns for message in _messages(turn)]
        messages = [*system, *history]
        body: Json = {
            "model": self.model,
            "messages": self._dialect.apply(messages),
            self._dialect.cap_field: self.max_tokens or None,
            "temperature": self.sampling.temperature,
            "reasoning_effort": self.sampling.reasoning_effort,
        }
        if conversation.tools:
            schemas = map(dataclasses.asdict, conversation.tools)
            body["tools"] = [{"type": "function", "function": schema} for schema in schemas]
            body["tool_choice"] = self.tool_choice
        if self._dialect.is_deepseek and self.sampling.reasoning_effort == "none":
            body |= {"reasoning_effort": None, "thinking": {"type": "disabled"}}
        body |= self.extra_body
        return {name: value for name, value in body.items() if value is not None}

    def _fit_sampling(self) -> None:
        if self.extra_body.keys() & {"reasoning_effort", "thinking"}:
            return  # The user has set reasoning explicitly, in the provider's own fields.
        limit_openai_sampling(self.sampling, responses=False)
        if self._dialect.is_deepseek and self.sampling.reasoning_effort != "none":
            self.sampling.replace("temperature", None, "ignores it while it thinks")

    def _read(self, body: Json, conversation: Conversation) -> ModelReply:
        choice = body["choices"][0]
        finish_reason = str(choice.get("finish_reason")).lower()
        if choice.get("error") or finish_reason in _ABORTED_REASONS:
            raise RequestFailedError(
                classify(None, choice.get("error") or f"it ended as {finish_reason}")
            )
        message = {**(choice.get("message") or {}), "role": "assistant"}
        calls = _normalize_calls(message, conversation)
        text, reasoning = _text_and_reasoning(message)
        ending = None
        if message.get("refusal") or finish_reason.startswith(_FILTERED_REASONS):
            ending = refusal(message.get("refusal") or f"the reply ended as {finish_reason}")
        elif finish_reason == "model_length":
            ending = ProviderFailure("context_window", "the reply reached its end.")
        model = self._served_model(body)
        cut_off = finish_reason in ("length", "max_tokens")
        return ModelReply(text, reasoning, calls, [message], model, cut_off=cut_off, ending=ending)


def _normalize_calls(message: Json, conversation: Conversation) -> list[ModelCall]:
    """Return a message's tool calls, and rewrite them in place so the server accepts them back."""
    entries = message.pop("tool_calls", None) or []
    if not entries and message.get("function_call"):
        entries = [{"function": message.pop("function_call")}]
    calls = []
    for entry in entries:
        function = entry["function"]
        call_id = conversation.unique_id(entry.get("id"))
        call = ModelCall.read(call_id, function.get("name"), function.get("arguments"))
        function.update(name=portable_name(call.tool), arguments=valid_arguments(call.arguments))
        message.setdefault("tool_calls", []).append(entry | {"id": call.id, "type": "function"})
        calls.append(call)
    return calls


def _text_and_reasoning(message: Json) -> tuple[str, str]:
    """Return a message's text and its reasoning, which servers put in different places."""
    content = message.get("content")
    text = text_of(content)
    details = message.get("reasoning_details") or ()
    chunks = content if isinstance(content, list) else ()
    candidates: list[Any] = [
        message.get("reasoning_content"),
        message.get("reasoning"),
        text_of(details) or text_of(details, "summary"),
        "".join(text_of(chunk.get("thinking")) for chunk in chunks),  # Mistral's format.
    ]
    if inline := _INLINE_REASONING.match(text):  # The server left the reasoning in the text.
        text = text[inline.end() :]
        candidates.append(inline[2].strip())
    return text, next((found for found in candidates if found and isinstance(found, str)), "")


def _write_call(call: AnsweredCall) -> Json:
    function = {"name": call.tool, "arguments": json.dumps(call.arguments)}
    return {"id": call.id, "type": "function", "function": function}


def _assistant_message(turn: Turn) -> Json:
    plain = {"role": "assistant", "content": turn.text if turn.text.strip() else None}
    message: Json = dict(turn.native.parts[0] if turn.native else plain)
    if calls := turn.with_answered_calls(message.pop("tool_calls", ()), _write_call):
        message["tool_calls"] = calls
    if not turn.keeps_reasoning:
        message = {key: value for key, value in message.items() if key not in _REASONING_FIELDS}
    return message


def _user_message(content: Content) -> Json:
    parts: list[Json] = [{"type": "text", "text": content.caption}]
    for image in content.images:
        parts.append({"type": "text", "text": f"{image.camera}:"})
        parts.append({"type": "image_url", "image_url": {"url": image.data_url}})
    return {"role": "user", "content": parts if content.images else content.caption}


def _messages(turn: Turn) -> Iterator[Json]:
    """Yield a turn's messages: the reply, its tool results, then any user messages."""
    if turn.has_reply:
        yield _assistant_message(turn)
    for call in turn.calls:
        yield {"role": "tool", "tool_call_id": call.id, "content": call.result.text}
    yield from map(_user_message, turn.user_messages())
