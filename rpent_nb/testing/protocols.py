"""Write a scripted reply in each protocol, whole and as a stream of events."""

import json
import uuid
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from rpent_nb.testing.request import Protocol, Request
from rpent_nb.testing.script import Reply, ToolCall

Json = dict[str, Any]


def _id(kind: str) -> str:
    return f"{kind}_{uuid.uuid4().hex[:24]}"


def _arguments(call: ToolCall) -> str:
    return call.arguments if isinstance(call.arguments, str) else json.dumps(dict(call.arguments))


def _address(call: ToolCall, request: Request) -> Json:
    """The tool's name as the request spelt it, with its namespace if it had one."""
    tool = request.advertised.get(call.name, {})
    return {"name": call.name} | {key: tool[key] for key in ("name", "namespace") if key in tool}


def _messages(reply: Reply, request: Request) -> Json:
    content: list[Json] = [{"type": "text", "text": reply.text}] if reply.text else []
    if reply.thinking:
        content.insert(0, {"type": "thinking", "thinking": reply.thinking, "signature": _id("sig")})
    for call in reply.calls:
        block = {"type": "tool_use", "id": _id("toolu"), **_address(call, request)}
        content.append({**block, "input": json.loads(_arguments(call))})
    stop = "max_tokens" if reply.cut_off else "tool_use" if reply.calls else "end_turn"
    return {
        "id": _id("msg"),
        "type": "message",
        "role": "assistant",
        "model": request.body["model"],
        "content": content,
        "stop_reason": stop,
        "stop_sequence": None,
        "usage": {
            "input_tokens": reply.input_tokens - reply.cached_tokens,
            "cache_read_input_tokens": reply.cached_tokens,
            "output_tokens": reply.output_tokens,
        },
    }


def _messages_events(whole: Json) -> Iterator[Json]:
    yield {"type": "message_start", "message": {**whole, "content": [], "stop_reason": None}}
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
    stop = {"stop_reason": whole["stop_reason"], "stop_sequence": None}
    yield {"type": "message_delta", "delta": stop, "usage": whole["usage"]}
    yield {"type": "message_stop"}


def _responses(reply: Reply, request: Request) -> Json:
    output: list[Json] = []
    if reply.thinking:
        item: Json = {"type": "reasoning", "id": _id("rs"), "summary": []}
        output.append({**item, "encrypted_content": reply.thinking})
    if reply.text:
        text = {"type": "output_text", "text": reply.text, "annotations": []}
        output.append({"type": "message", "id": _id("msg"), "role": "assistant", "content": [text]})
    for call in reply.calls:
        item = {"type": "function_call", "id": _id("fc"), "call_id": _id("call")}
        output.append({**item, **_address(call, request), "arguments": _arguments(call)})
    output = [{**item, "status": "completed"} for item in output]
    if reply.cut_off and output:
        output[-1]["status"] = "incomplete"
    return {
        "id": _id("resp"),
        "object": "response",
        "created_at": 1,
        "model": request.body["model"],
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


def _responses_events(whole: Json) -> Iterator[Json]:
    yield {"type": "response.created", "response": {**whole, "status": "in_progress", "output": []}}
    for index, item in enumerate(whole["output"]):
        place = {"output_index": index, "item_id": item["id"]}
        if item["type"] == "message":
            part = item["content"][0]
            yield {"type": "response.output_item.added", **place, "item": {**item, "content": []}}
            inside = {**place, "content_index": 0}
            yield {"type": "response.content_part.added", **inside, "part": {**part, "text": ""}}
            yield {"type": "response.output_text.delta", **inside, "delta": part["text"]}
        elif item["type"] == "function_call":
            yield {"type": "response.output_item.added", **place, "item": {**item, "arguments": ""}}
            kind = "response.function_call_arguments.delta"
            yield {"type": kind, **place, "delta": item["arguments"]}
        yield {"type": "response.output_item.done", **place, "item": item}
    yield {"type": f"response.{whole['status']}", "response": whole}


def _chat(reply: Reply, request: Request) -> Json:
    message: Json = {"role": "assistant", "content": reply.text or None}
    if reply.thinking:
        message["reasoning_content"] = reply.thinking
    if reply.calls:
        functions = ({"name": call.name, "arguments": _arguments(call)} for call in reply.calls)
        message["tool_calls"] = [
            {"index": index, "id": _id("call"), "type": "function", "function": function}
            for index, function in enumerate(functions)
        ]
    stop = "length" if reply.cut_off else "tool_calls" if reply.calls else "stop"
    return {
        "id": _id("chatcmpl"),
        "object": "chat.completion",
        "created": 1,
        "model": request.body["model"],
        "choices": [{"index": 0, "message": message, "finish_reason": stop}],
        "usage": {
            "prompt_tokens": reply.input_tokens,
            "prompt_tokens_details": {"cached_tokens": reply.cached_tokens},
            "completion_tokens": reply.output_tokens,
            "total_tokens": reply.input_tokens + reply.output_tokens,
        },
    }


def _chat_events(whole: Json) -> Iterator[Json]:
    chunk, (choice,) = {**whole, "object": "chat.completion.chunk", "usage": None}, whole["choices"]
    for delta, stop in ((choice["message"], None), ({}, choice["finish_reason"])):
        yield {**chunk, "choices": [{"index": 0, "delta": delta, "finish_reason": stop}]}
    yield {**chunk, "choices": [], "usage": whole["usage"]}


class Dialect(NamedTuple):
    """One protocol."""

    protocol: Protocol
    whole: Callable[[Reply, Request], Json]
    events: Callable[[Json], Iterator[Json]]

    def stream(self, whole: Json) -> str:
        """A reply as server-sent events."""
        if self.protocol == "openai-chat":
            chunks = [*map(json.dumps, self.events(whole)), "[DONE]"]
            return "".join(f"data: {chunk}\n\n" for chunk in chunks)
        return "".join(f"event: {e['type']}\ndata: {json.dumps(e)}\n\n" for e in self.events(whole))


DIALECTS = {
    "/messages": Dialect("anthropic", _messages, _messages_events),
    "/responses": Dialect("openai", _responses, _responses_events),
    "/chat/completions": Dialect("openai-chat", _chat, _chat_events),
}
