"""Chat Completions, as OpenAI and the many servers that copy it speak it."""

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
_BROKE_OFF = ("error", "abort", "insufficient_system_resource")
_FILTERED = ("content_filter", "safety", "prohibited_content", "recitation", "refusal")


class ChatCompletionsClient(ModelClient):
    """Sends each reply back with every field that it came with.

    Attributes:
        tool_choice: `auto` or `required`.
        extra_body: Merged into every request. A null removes its field.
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
        messages = [*system, *(one for turn in conversation.turns for one in _messages(turn))]
        body: Json = {
            "model": self.model,
            "messages": self._dialect.apply(messages),
            self._dialect.cap_field: self.max_tokens,
            "temperature": self.sampling.temperature,
            "reasoning_effort": self.sampling.reasoning_effort,
        }
        if conversation.tools:
            functions = map(dataclasses.asdict, conversation.tools)
            body["tools"] = [{"type": "function", "function": one} for one in functions]
            body["tool_choice"] = self.tool_choice
        if self._dialect.is_deepseek and self.sampling.reasoning_effort == "none":
            body |= {"reasoning_effort": None, "thinking": {"type": "disabled"}}
        body |= self.extra_body
        return {name: value for name, value in body.items() if value is not None}

    def _fit_sampling(self) -> None:
        if self.extra_body.keys() & {"reasoning_effort", "thinking"}:
            return  # The user has said whether it reasons, in the provider's own terms.
        limit_openai_sampling(self.sampling, responses=False)
        if self._dialect.is_deepseek and self.sampling.reasoning_effort != "none":
            self.sampling.replace("temperature", None, "ignores it while it thinks")

    def _read(self, body: Json, conversation: Conversation) -> ModelReply:
        choice = body["choices"][0]
        stop = str(choice.get("finish_reason")).lower()
        if choice.get("error") or stop in _BROKE_OFF:
            raise RequestFailedError(classify(None, choice.get("error") or f"it ended as {stop}"))
        message = {**(choice.get("message") or {}), "role": "assistant"}
        calls = _take_calls(message, conversation)
        text, reasoning = _words_and_reasoning(message)
        ending = None
        if message.get("refusal") or stop.startswith(_FILTERED):
            ending = refusal(message.get("refusal") or f"the reply ended as {stop}")
        elif stop == "model_length":
            ending = ProviderFailure("context_window", "the reply reached its end.")
        model, cut_off = self._served_model(body), stop in ("length", "max_tokens")
        return ModelReply(text, reasoning, calls, [message], model, cut_off=cut_off, ending=ending)


def _take_calls(message: Json, conversation: Conversation) -> list[ModelCall]:
    """Read a message's calls, and leave them in it in a form that the server will take back."""
    given = message.pop("tool_calls", None) or []
    if not given and message.get("function_call"):
        given = [{"function": message.pop("function_call")}]
    calls = []
    for one in given:
        function, call_id = one["function"], conversation.unique_id(one.get("id"))
        call = ModelCall.read(call_id, function.get("name"), function.get("arguments"))
        function.update(name=portable_name(call.tool), arguments=valid_arguments(call.arguments))
        message.setdefault("tool_calls", []).append(one | {"id": call.id, "type": "function"})
        calls.append(call)
    return calls


def _words_and_reasoning(message: Json) -> tuple[str, str]:
    content = message.get("content")
    text = text_of(content)
    details = message.get("reasoning_details") or ()
    chunks = content if isinstance(content, list) else ()
    candidates: list[Any] = [
        message.get("reasoning_content"),
        message.get("reasoning"),
        text_of(details) or text_of(details, "summary"),
        "".join(text_of(chunk.get("thinking")) for chunk in chunks),  # Mistral's.
    ]
    if inline := _INLINE_REASONING.match(text):  # The server has no parser for reasoning.
        text = text[inline.end() :]
        candidates.append(inline[2].strip())
    return text, next((one for one in candidates if one and isinstance(one, str)), "")


def _write_call(call: AnsweredCall) -> Json:
    function = {"name": call.tool, "arguments": json.dumps(call.arguments)}
    return {"id": call.id, "type": "function", "function": function}


def _reply(turn: Turn) -> Json:
    plain = {"role": "assistant", "content": turn.text if turn.text.strip() else None}
    message: Json = dict(turn.native.parts[0] if turn.native else plain)
    if calls := turn.with_answered_calls(message.pop("tool_calls", ()), _write_call):
        message["tool_calls"] = calls
    if not turn.keeps_reasoning:
        message = {key: value for key, value in message.items() if key not in _REASONING_FIELDS}
    return message


def _user(content: Content) -> Json:
    parts: list[Json] = [{"type": "text", "text": content.caption}]
    for image in content.images:
        parts.append({"type": "text", "text": f"{image.camera}:"})
        parts.append({"type": "image_url", "image_url": {"url": image.data_url}})
    return {"role": "user", "content": parts if content.images else content.caption}


def _messages(turn: Turn) -> Iterator[Json]:
    if turn.has_reply:
        yield _reply(turn)
    for call in turn.calls:
        yield {"role": "tool", "tool_call_id": call.id, "content": call.result.text}
    yield from map(_user, turn.user_messages())
