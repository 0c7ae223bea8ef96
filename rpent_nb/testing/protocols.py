"""Format a scripted reply in each protocol, as one JSON body or as a stream of events."""

import json
import uuid
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from rpent_nb.testing import rules
from rpent_nb.testing.profiles import Complaint, Profile
from rpent_nb.testing.request import Protocol, Request
from rpent_nb.testing.script import Reply, ToolCall

Json = dict[str, Any]


def _id(kind: str) -> str:
    return f"{kind}_{uuid.uuid4().hex[:24]}"


def _arguments(call: ToolCall) -> str:
    return call.arguments if isinstance(call.arguments, str) else json.dumps(dict(call.arguments))


def _tool_name_fields(call: ToolCall, request: Request) -> Json:
    """Return the tool's name as the request spelled it, with its namespace if it had one."""
    tool = request.advertised.get(call.name, {})
    return {"name": call.name} | {key: tool[key] for key in ("name", "namespace") if key in tool}


def _call_id(call: ToolCall, profile: Profile, default_prefix: str) -> str:
    if call.id is not None:
        return call.id
    if profile.name == "mistral":
        return uuid.uuid4().hex[:9]
    return _id("tool" if profile.name == "openrouter" else default_prefix)


def _messages_body(reply: Reply, request: Request, profile: Profile) -> Json:
    content: list[Json] = [{"type": "text", "text": reply.text}] if reply.text else []
    call_ids = [_call_id(call, profile, "toolu") for call in reply.calls]
    if reply.thinking:
        is_hidden = profile.name == "anthropic" and rules.hides_thinking(request)
        block = {"type": "thinking", "thinking": "" if is_hidden else reply.thinking}
        block["signature"] = rules.thinking_signature(request, len(request.messages), call_ids)
        content.insert(0, block)
    for call, call_id in zip(reply.calls, call_ids, strict=True):
        block = {"type": "tool_use", "id": call_id, **_tool_name_fields(call, request)}
        content.append({**block, "input": json.loads(_arguments(call))})
    stop = "tool_use" if reply.calls else "end_turn"
    if reply.cut_off:
        stop = "max_tokens"
    details = {"type": "refusal", "category": None, "explanation": reply.refusal}
    return {
        "id": _id("msg"),
        "type": "message",
        "role": "assistant",
        "model": reply.model or request.model,
        "content": content,
        "stop_reason": "refusal" if reply.refusal else stop,
        "stop_details": details if reply.refusal else None,
        "stop_sequence": None,
        "usage": {
            "input_tokens": reply.input_tokens - reply.cached_tokens,
            "cache_read_input_tokens": reply.cached_tokens,
            "output_tokens": reply.output_tokens,
        },
    }


def _messages_failure(complaint: Complaint, _whole: Json, profile: Profile) -> Json:
    return profile.error_body(complaint, "anthropic")


def _messages_events(whole: Json) -> Iterator[Json]:
    if whole["type"] == "error":
        yield whole
        return
    unfinished: Json = {"content": [], "stop_reason": None, "stop_details": None}
    yield {"type": "message_start", "message": whole | unfinished}
    for index, block in enumerate(whole["content"]):
        if block["type"] == "text":
            start, delta = {**block, "text": ""}, {"type": "text_delta", "text": block["text"]}
        elif block["type"] == "thinking":
            start = {**block, "thinking": "", "signature": ""}
            delta = {"type": "thinking_delta", "thinking": block["thinking"]}
        else:
            start = {**block, "input": {}}
            delta = {"type": "input_json_delta", "partial_json": json.dumps(block["input"])}
        yield {"type": "content_block_start", "index": index, "content_block": start}
        yield {"type": "content_block_delta", "index": index, "delta": delta}
        if "signature" in block:
            delta = {"type": "signature_delta", "signature": block["signature"]}
            yield {"type": "content_block_delta", "index": index, "delta": delta}
        yield {"type": "content_block_stop", "index": index}
    stop = {key: whole[key] for key in ("stop_reason", "stop_details", "stop_sequence")}
    yield {"type": "message_delta", "delta": stop, "usage": whole.get("usage", {})}
    yield {"type": "message_stop"}


def _reasoning_item(thinking: str, request: Request, profile: Profile) -> Json:
    """Return a reasoning item: encrypted for OpenAI, and in full for a local server.

    OpenAI adds a summary if the request asks for one.
    """
    item: Json = {"type": "reasoning", "id": _id("rs"), "summary": []}
    if profile.name not in ("openai", "generic"):
        return item | {"content": [{"type": "reasoning_text", "text": thinking}]}
    if (request.body.get("reasoning") or {}).get("summary"):
        item["summary"] = [{"type": "summary_text", "text": thinking}]
    return item | {"encrypted_content": thinking}


def _responses_body(reply: Reply, request: Request, profile: Profile) -> Json:
    output = [_reasoning_item(reply.thinking, request, profile)] if reply.thinking else []
    parts: list[Json] = []
    if reply.text:
        parts.append({"type": "output_text", "text": reply.text, "annotations": []})
    if reply.refusal:
        parts.append({"type": "refusal", "refusal": reply.refusal})
    if parts:
        output.append({"type": "message", "id": _id("msg"), "role": "assistant", "content": parts})
    for call in reply.calls:
        item = {
            "type": "function_call",
            "id": _id("fc"),
            "call_id": _call_id(call, profile, "call"),
        }
        output.append({**item, **_tool_name_fields(call, request), "arguments": _arguments(call)})
    output = [{**item, "status": "completed"} for item in output]
    if reply.cut_off and output:
        output[-1]["status"] = "incomplete"
    return {
        "id": _id("resp"),
        "object": "response",
        "created_at": 1,
        "model": reply.model or request.model,
        "status": "incomplete" if reply.cut_off else "completed",
        "incomplete_details": {"reason": "max_output_tokens"} if reply.cut_off else None,
        "output": output,
        "parallel_tool_calls": True,
        "tool_choice": "auto",
        "tools": [],
        "usage": {
            "input_tokens": reply.input_tokens,
            "input_tokens_details": {"cached_tokens": reply.cached_tokens},
            "output_tokens": reply.output_tokens,
            "output_tokens_details": {"reasoning_tokens": 0},
            "total_tokens": reply.input_tokens + reply.output_tokens,
        },
    }


def _responses_failure(complaint: Complaint, whole: Json, _profile: Profile) -> Json:
    error = {"code": complaint.code or "server_error", "message": complaint.message}
    return whole | {"status": "failed", "output": [], "error": error, "usage": None}


def _responses_events(whole: Json) -> Iterator[Json]:
    yield {"type": "response.created", "response": {**whole, "status": "in_progress", "output": []}}
    for index, item in enumerate(whole["output"]):
        position = {"output_index": index, "item_id": item["id"]}
        if item["type"] == "message":
            part = item["content"][0]
            yield {
                "type": "response.output_item.added",
                **position,
                "item": {**item, "content": []},
            }
            part_position = {**position, "content_index": 0}
            yield {
                "type": "response.content_part.added",
                **part_position,
                "part": {**part, "text": ""},
            }
            yield {
                "type": "response.output_text.delta",
                **part_position,
                "delta": part.get("text", ""),
            }
        elif item["type"] == "function_call":
            yield {
                "type": "response.output_item.added",
                **position,
                "item": {**item, "arguments": ""},
            }
            kind = "response.function_call_arguments.delta"
            yield {"type": kind, **position, "delta": item["arguments"]}
        yield {"type": "response.output_item.done", **position, "item": item}
    yield {"type": f"response.{whole['status']}", "response": whole}


def _chat_message(reply: Reply, profile: Profile) -> Json:
    message: Json = {"role": "assistant", "content": reply.text or None}
    calls: list[Json] = [
        {
            "index": index,
            "id": _call_id(call, profile, "call"),
            "type": "function",
            "function": {"name": call.name, "arguments": _arguments(call)},
        }
        for index, call in enumerate(reply.calls)
    ]
    if profile.reasoning_field and (reply.thinking or profile.name == "deepseek"):
        message[profile.reasoning_field] = reply.thinking
    signature = rules.SIGNATURE_PREFIX + reply.thinking
    if profile.name == "gemini" and calls:
        calls[0]["extra_content"] = {"google": {"thought_signature": signature}}
    elif profile.name == "openrouter" and calls:
        detail = {"type": "reasoning.encrypted", "data": signature, "id": calls[0]["id"]}
        message["reasoning_details"] = [detail]
    elif profile.name == "mistral" and reply.thinking:
        thought = {"type": "thinking", "thinking": [{"type": "text", "text": reply.thinking}]}
        message["content"] = [thought, {"type": "text", "text": reply.text}]
    if calls:
        message["tool_calls"] = calls
    elif profile.name == "vllm":
        message["tool_calls"] = []
    if reply.refusal:
        message["refusal"] = reply.refusal
    return message


def _chat_usage(reply: Reply, profile: Profile) -> Json:
    usage: Json = {
        "prompt_tokens": reply.input_tokens,
        "completion_tokens": reply.output_tokens,
        "total_tokens": reply.input_tokens + reply.output_tokens,
    }
    if profile.name == "gemini" and reply.thinking:  # It counts thinking only in the total.
        usage["completion_tokens"] //= 2
    if profile.name == "deepseek":
        return usage | {"prompt_cache_hit_tokens": reply.cached_tokens}
    return usage | {"prompt_tokens_details": {"cached_tokens": reply.cached_tokens}}


def _chat_body(reply: Reply, request: Request, profile: Profile) -> Json:
    if reply.cut_off:
        stop = "length"
    elif reply.calls and profile.name != "gemini":
        stop = "tool_calls"
    else:
        stop = "stop"
    return {
        "id": _id("chatcmpl"),
        "object": "chat.completion",
        "created": 1,
        "model": reply.model or request.model,
        "system_fingerprint": f"fp_{profile.name}",
        "choices": [{"index": 0, "message": _chat_message(reply, profile), "finish_reason": stop}],
        "usage": _chat_usage(reply, profile),
    }


def _chat_failure(complaint: Complaint, whole: Json, profile: Profile) -> Json:
    error = {"code": complaint.status, "message": complaint.message}
    if profile.name != "openrouter":
        return {"error": error | {"type": complaint.code}}
    message = {"role": "assistant", "content": ""}
    choice = {"index": 0, "message": message, "finish_reason": "error", "error": error}
    return whole | {"choices": [choice]}


def _chat_events(whole: Json) -> Iterator[Json]:
    if "error" in whole:
        yield whole
        return
    chunk = {**whole, "object": "chat.completion.chunk", "usage": None}
    (choice,) = whole["choices"]
    for delta, stop in ((choice["message"], None), ({}, choice["finish_reason"])):
        yield {**chunk, "choices": [{"index": 0, "delta": delta, "finish_reason": stop}]}
    yield {**chunk, "choices": [], "usage": whole.get("usage")}


class Dialect(NamedTuple):
    """The functions that format replies in one protocol.

    Attributes:
        protocol: The protocol's name.
        whole: Returns a reply's JSON body.
        failure: Turns that body into an error that is sent with HTTP 200.
        events: Splits either body into the events of a stream.
    """

    protocol: Protocol
    whole: Callable[[Reply, Request, Profile], Json]
    failure: Callable[[Complaint, Json, Profile], Json]
    events: Callable[[Json], Iterator[Json]]

    def stream(self, whole: Json) -> str:
        """Return a reply's JSON body as the text of server-sent events."""
        if self.protocol == "openai-chat":
            chunks = [*map(json.dumps, self.events(whole)), "[DONE]"]
            return "".join(f"data: {chunk}\n\n" for chunk in chunks)
        return "".join(f"event: {e['type']}\ndata: {json.dumps(e)}\n\n" for e in self.events(whole))


DIALECTS = {
    "/messages": Dialect("anthropic", _messages_body, _messages_failure, _messages_events),
    "/responses": Dialect("openai", _responses_body, _responses_failure, _responses_events),
    "/chat/completions": Dialect("openai-chat", _chat_body, _chat_failure, _chat_events),
}
"""Each protocol's dialect, by the URL path that serves it."""
