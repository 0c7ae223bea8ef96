"""The rules by which providers reject requests. Each returns an error message, or None.

docs/planners/providers.md gives the source of each rule. No code here is shared with the planners,
so that a mistake in a planner can't be hidden by the same mistake in its test.
"""

import hashlib
import io
import itertools
import json
import re
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import PIL.Image

from rpent_nb.testing.request import Request

Json = dict[str, Any]
Rule = Callable[[Request], str | None]

SIGNATURE_PREFIX = "sig_"

_BINDS_THINKING = re.compile(r"claude-(\w+-5[-.][5-9]|fable-5[-.][12])")
_ALWAYS_THINKS = re.compile(r"claude-(opus-5-[5-9]|sonnet-5-[6-9]|fable|mythos)")
_HIDES_THINKING = re.compile(r"claude-(opus-4-[78]|\w+-5)")
_SMALL_CONTEXT = re.compile(r"claude-(3|\w+-4-5|\w+-4-1)")
_OPENAI_REASONS = re.compile(r"gpt-[56]|o\d")
_OPENAI_EFFORTS = {
    "gpt-6-astra": ("low", "medium", "high", "xhigh", "max"),
    "gpt-5.5": ("none", "low", "medium", "high", "xhigh"),
    "gpt-5": ("minimal", "low", "medium", "high"),
    "gpt-4.1": (),
}
_FEWEST_REASONING_TOKENS = 256  # The providers give no figure. Reports put it above 16.


def hides_thinking(request: Request) -> bool:
    """Return whether Claude would send this request's thinking blocks without their text."""
    display = request.body.get("thinking", {}).get("display")
    return bool(_HIDES_THINKING.match(request.model)) and display not in ("summarized", "updates")


def thinking_signature(request: Request, position: int, call_ids: Sequence[str]) -> str:
    """Sign the thinking of the reply that takes `position` among the request's messages.

    On the models that bind thinking, the signature covers the system prompt, the tools, every
    earlier message and the reply's calls.
    """
    signed: list[Any] = [request.model]
    if _BINDS_THINKING.search(request.model):
        # Claude Code's billing line is a header in the guise of a system block.
        texts = (block["text"] for block in _blocks({"content": request.body.get("system")}))
        system = [text for text in texts if not text.startswith("x-anthropic-billing-header")]
        earlier = [(m["role"], block) for m in request.messages[:position] for block in _blocks(m)]
        signed += [system, request.body.get("tools"), earlier, list(call_ids)]
    text = json.dumps(_without_cache_marks(signed), sort_keys=True)
    return SIGNATURE_PREFIX + hashlib.sha256(text.encode()).hexdigest()[:32]


def calls_are_answered(request: Request) -> str | None:
    """Require each call to have a unique id, and one result before the conversation goes on."""
    seen: set[str] = set()
    unanswered: list[str] = []
    for kind, call_id in _call_events(request):
        if kind == "call" and call_id in seen:
            return f"Tool call ids must be unique: {call_id}."
        if kind == "call":
            seen.add(call_id)
            unanswered.append(call_id)
        elif kind == "result" and call_id not in unanswered:
            return f"No tool call was found for the result {call_id}."
        elif kind == "result":
            unanswered.remove(call_id)
        elif unanswered:
            break
    return f"No result was found for the tool call {unanswered[0]}." if unanswered else None


def replies_are_not_empty(request: Request) -> str | None:
    """Require each assistant message to have content or calls."""
    for message in _replies(request):
        if message.get("tool_calls") == [] or not (
            message.get("content") or "tool_calls" in message
        ):
            return "An assistant message must have either content or tool_calls."
    return None


def arguments_are_json(request: Request) -> str | None:
    """Require JSON objects as past calls' arguments: local servers parse them for the template."""
    functions = [call["function"] for call in _chat_calls(request)]
    functions += [item for item in request.messages if item.get("type") == "function_call"]
    for function in functions:
        try:
            dict(json.loads(function["arguments"]).items())
        except (ValueError, TypeError, AttributeError):
            return f"Failed to parse the arguments of {function['name']} as a JSON object."
    return None


def output_messages_are_complete(request: Request) -> str | None:
    """Require `status` and `annotations` on a Responses API assistant item, as vLLM does."""
    if request.protocol != "openai":
        return None
    for item in _replies(request):
        parts = [] if isinstance(item["content"], str) else item["content"]
        if parts and not ("status" in item and all("annotations" in part for part in parts)):
            return "An output message needs the fields status and annotations."
    return None


def anthropic_blocks_are_valid(request: Request) -> str | None:
    """Reject blank text blocks, and a reply that ends in a thinking block."""
    for index, message in enumerate(request.messages):
        blocks = _blocks(message)
        if any(block["type"] == "text" and not block["text"].strip() for block in blocks):
            return "messages: text content blocks must contain non-whitespace text"
        if blocks and blocks[-1]["type"] == "thinking":
            return (
                f"messages.{index}: The final block in an assistant message cannot be `thinking`."
            )
    return None


def thinking_is_bound(request: Request) -> str | None:
    """Require each thinking block to have the signature that it was sent with."""
    for index, message in enumerate(request.messages):
        blocks = _blocks(message)
        given = [block["signature"] for block in blocks if block["type"] == "thinking"]
        call_ids = [block["id"] for block in blocks if block["type"] == "tool_use"]
        if given and set(given) != {thinking_signature(request, index, call_ids)}:
            return (
                f"messages.{index}.content.0: Invalid `signature` in `thinking` block. The block "
                "is bound to a different conversation."
            )
    return None


def anthropic_settings_are_valid(request: Request) -> str | None:
    """Reject thinking and sampling settings that the model or the API version does not take."""
    body, thinking = request.body, request.body.get("thinking", {})
    if thinking.get("type") == "disabled" and _ALWAYS_THINKS.match(request.model):
        return '"thinking.type.disabled" is not supported for this model.'
    if thinking.get("type") == "enabled" and _HIDES_THINKING.match(request.model):
        return '"thinking.type.enabled" is not supported for this model.'
    if thinking.get("budget_tokens", 0) >= body["max_tokens"]:
        return "`max_tokens` must be greater than `thinking.budget_tokens`."
    new_version = request.headers.get("anthropic-version", "") >= "2026-10-21"
    thinks = thinking.get("type") in ("enabled", "adaptive")
    if "temperature" in body and (new_version or thinks or _HIDES_THINKING.match(request.model)):
        return "`temperature` is not supported for this request."
    return None


def anthropic_images_fit(request: Request) -> str | None:
    """Limit the number of images and, once there are over 20, their size."""
    images = request.images
    limit = 100 if _SMALL_CONTEXT.match(request.model) else 600
    if len(images) > limit:
        return f"Too much media: 0 document pages + {len(images)} images > {limit}"
    if len(images) > 20 and any(max(PIL.Image.open(io.BytesIO(i)).size) > 2000 for i in images):
        return (
            "At least one of the image dimensions exceed max allowed size for many-image "
            "requests: 2000 pixels"
        )
    return None


def openai_settings_are_valid(request: Request) -> str | None:
    """Reject reasoning efforts, token caps and sampling settings that the model does not take."""
    body, model = request.body, request.model
    effort = body.get("reasoning_effort") or (body.get("reasoning") or {}).get("effort")
    if effort and effort not in _OPENAI_EFFORTS.get(model, (effort,)):
        return f"Unsupported value: '{effort}' is not supported with the '{model}' model."
    if not _OPENAI_REASONS.match(model):
        return None
    if "max_tokens" in body:
        return (
            "Unsupported parameter: 'max_tokens' is not supported with this model. Use "
            "'max_completion_tokens' instead."
        )
    if body.get("max_completion_tokens", _FEWEST_REASONING_TOKENS) < _FEWEST_REASONING_TOKENS:
        return "Could not finish the message because max_tokens or model output limit was reached."
    if "temperature" in body and effort != "none":
        return "Unsupported parameter: 'temperature' is not supported with this model."
    needs_responses = model.startswith("gpt-6") and effort != "none"
    if request.protocol == "openai-chat" and body.get("tools") and needs_responses:
        return f"Function tools are not supported for {model} here. Please use /v1/responses."
    return None


def reasoning_has_its_item(request: Request) -> str | None:
    """Require a Responses API reasoning item to be followed by its message or call."""
    for item, following in itertools.pairwise([*request.messages, {}]):
        is_output = following.get("role") == "assistant"
        is_output |= following.get("type") in ("reasoning", "function_call")
        if item.get("type") == "reasoning" and not is_output:
            return "An item of type 'reasoning' was provided without its required following item."
    return None


def calls_have_thought_signatures(request: Request) -> str | None:
    """Require a thought signature on the first call of each reply, as Gemini does."""
    for message in _replies(request):
        if calls := message.get("tool_calls"):
            call = calls[0]
            signature = call.get("extra_content", {}).get("google", {}).get("thought_signature", "")
            if not signature.startswith((SIGNATURE_PREFIX, "skip_thought_signature_validator")):
                return "Function call is missing a thought_signature in functionCall parts."
    return None


def reasoning_content_comes_back(request: Request) -> str | None:
    """Require `reasoning_content`, even if empty, on every earlier reply, as DeepSeek does.

    It applies only to requests that offer tools.
    """
    missing = any(message.get("reasoning_content") is None for message in _replies(request))
    if missing and request.body.get("tools"):
        return "The `reasoning_content` in the thinking mode must be passed back to the API."
    return None


def reasoning_details_come_back(request: Request) -> str | None:
    """Require the `reasoning_details` of OpenRouter's own earlier replies to be sent back."""
    for message in _replies(request):
        if calls := message.get("tool_calls"):
            call = calls[0]
            signed = {detail.get("id") for detail in message.get("reasoning_details", ())}
            if call["id"].startswith("tool_") and call["id"] not in signed:
                return "Provider returned error: reasoning_details must be preserved."
    return None


def mistral_messages_are_valid(request: Request) -> str | None:
    """Enforce Mistral's order of roles and format of call ids, and reject unknown fields."""
    if ("tool", "user") in itertools.pairwise(message["role"] for message in request.messages):
        return "Unexpected role 'user' after role 'tool'"
    for call in _chat_calls(request):
        if not re.fullmatch(r"[a-zA-Z0-9]{9}", call["id"]):
            return f"Tool call id was {call['id']} but must be a-z, A-Z, 0-9, with a length of 9."
    extra = request.body.keys() & {"max_completion_tokens"}
    for message in _replies(request):
        extra |= message.keys() - {"role", "content", "tool_calls", "prefix"}
    return f"Extra inputs are not permitted: {', '.join(sorted(extra))}" if extra else None


def _replies(request: Request) -> list[Json]:
    return [message for message in request.messages if message.get("role") == "assistant"]


def _chat_calls(request: Request) -> list[Json]:
    return [call for message in _replies(request) for call in message.get("tool_calls") or ()]


def _blocks(message: Json) -> list[Json]:
    content = message.get("content") or []
    return [{"type": "text", "text": content}] if isinstance(content, str) else content


def _call_events(request: Request) -> Iterator[tuple[str, str]]:
    """Yield ("call", id), ("result", id) and ("user", "") along a conversation in any protocol."""
    for message in request.messages:
        yield from (("call", call["id"]) for call in message.get("tool_calls") or ())
        if message.get("role") == "tool":
            yield "result", message["tool_call_id"]
        elif message.get("type") == "function_call":
            yield "call", message["call_id"]
        elif message.get("type") == "function_call_output":
            yield "result", message["call_id"]
        for block in _blocks(message):
            if block.get("type") == "tool_use":
                yield "call", block["id"]
            elif block.get("type") == "tool_result":
                yield "result", block["tool_use_id"]
            elif message.get("role") == "user":
                yield "user", ""


def _without_cache_marks(value: Any) -> Any:
    if isinstance(value, dict):
        return {k: _without_cache_marks(v) for k, v in value.items() if k != "cache_control"}
    if isinstance(value, list | tuple):
        return [_without_cache_marks(item) for item in value]
    return value
