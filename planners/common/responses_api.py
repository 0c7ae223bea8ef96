"""A client for OpenAI's Responses API, and the conversion of turns to its input items."""

import dataclasses
import json
import uuid
from collections.abc import Iterable, Iterator
from typing import Any

from rpent_nb.config.options import Options
from rpent_nb.planners.common.client import ModelClient
from rpent_nb.planners.common.conversation import Conversation, RequestLimits
from rpent_nb.planners.common.faults import ProviderFailure, RequestFailedError
from rpent_nb.planners.common.history import AnsweredCall, Content, Turn, portable_name
from rpent_nb.planners.common.llm_defaults import Json
from rpent_nb.planners.common.model_rules import limit_openai_sampling, openai_profile
from rpent_nb.planners.common.replies import ModelCall, ModelReply, refusal, valid_arguments
from rpent_nb.tools.argument_limit import cut_name, text_within_limit

OPENAI_MAX_IMAGES = 1500


def input_parts(content: Content, **image_fields: str) -> list[Json]:
    """Return a message's input parts: the text, then each camera's name and image.

    Args:
        content: The message or tool result.
        **image_fields: Extra fields for each image, such as `detail`.
    """
    parts: list[Json] = [{"type": "input_text", "text": content.caption}]
    for image in content.images:
        parts.append({"type": "input_text", "text": f"{image.camera}:"})
        parts.append({"type": "input_image", "image_url": image.data_url, **image_fields})
    return parts


def complete_item(item: Json, position: int) -> Json:
    """Return a past output item with the fields that local servers require.

    Any other item is returned unchanged.

    Args:
        item: An item of a request's `input`.
        position: Its index in `input`, from which a missing id is made.
    """
    if item.get("type") == "function_call":
        return item | {"arguments": valid_arguments(item["arguments"])}
    if item.get("role") != "assistant" or not isinstance(item.get("content"), list):
        return item
    parts = [{"annotations": [], **part} for part in item["content"]]
    return {"id": f"msg_rpent_{position}", "status": "completed", **item, "content": parts}


def call_within_limit(item: Json) -> Json:
    """Return a `function_call` item with its name and its arguments cut, if they are oversized."""
    cut = dict(item)
    if isinstance(item.get("name"), str):
        cut["name"] = cut_name(item["name"])
    if isinstance(item.get("arguments"), str):
        cut["arguments"] = text_within_limit(item["arguments"])
    return cut


def reply_items(turn: Turn, **call_fields: str) -> list[Json]:
    """Return a past reply's items, without reasoning that is stale or has no item after it.

    Args:
        turn: The turn that holds the reply.
        **call_fields: Extra fields for each call that has no native form, such as `namespace`.
    """

    def write(call: AnsweredCall) -> Json:
        function = {"name": call.tool, "arguments": json.dumps(call.arguments)}
        return {"type": "function_call", "call_id": call.id, **call_fields, **function}

    text_parts = [{"type": "output_text", "text": turn.text}]
    text_items: list[Json] = [{"type": "message", "role": "assistant", "content": text_parts}]
    if not turn.text.strip():
        text_items = []
    items = turn.with_answered_calls(turn.native.parts if turn.native else text_items, write)
    # Drop the ids too, because an id refers to the reasoning before its item.
    if not turn.keeps_reasoning:
        items = [item for item in items if item["type"] != "reasoning"]
        items = [{key: value for key, value in item.items() if key != "id"} for item in items]
    while items and items[-1]["type"] == "reasoning":
        items.pop()
    return items


def text_of(parts: Any, key: str = "text") -> str:
    """Return the joined text of an item's `content`, `summary` or `output`.

    Args:
        parts: A string, a list of parts, or None.
        key: The field to read from each part. A plain string counts only as `text`.
    """
    if isinstance(parts, str):
        return parts if key == "text" else ""
    return "".join(part.get(key) or "" for part in parts or ())


def reasoning_of(item: Json) -> str:
    """Return the text of a reasoning item: the full reasoning if present, or else its summary."""
    summaries = (text_of([part]) for part in item.get("summary") or ())
    return text_of(item.get("content")) or "\n\n".join(summaries)


class ResponsesClient(ModelClient):
    """Sends Responses API requests.

    It asks for reasoning both in encrypted form, to send back, and as a summary, to show.
    """

    provider = "openai"
    path = "/responses"

    def __init__(self, url: str, key: str | None, model: str, options: Options) -> None:
        super().__init__(url, key, model, options)
        limit_openai_sampling(self.sampling, responses=True)
        self._profile = openai_profile(model)
        self._asks_for_summary = bool(self._profile.get("openai_supports_reasoning"))
        # OpenAI caches prompts automatically. A key routes all of a run's requests to the machine
        # that has their prefix cached.
        self._cache_key = f"rpent-{uuid.uuid4().hex}"

    def limits(self) -> RequestLimits:
        return RequestLimits(OPENAI_MAX_IMAGES if self._profile else None)

    def adapt(self, failure: ProviderFailure) -> str | None:
        # Reasoning summaries need a verified account.
        if self._asks_for_summary and "summar" in failure.message:
            self._asks_for_summary = False
            return "asking for no summary of the reasoning"
        return super().adapt(failure)

    def _write(self, conversation: Conversation) -> Json:
        items = (item for turn in conversation.turns for item in _items(turn))
        body: Json = {
            "model": self.model,
            "instructions": conversation.system,
            "input": [complete_item(item, position) for position, item in enumerate(items)],
            "max_output_tokens": self.max_tokens,
            "temperature": self.sampling.temperature,
            "reasoning": self._reasoning(),
            "prompt_cache_key": self._cache_key,
        }
        if self._profile.get("openai_supports_encrypted_reasoning_content"):
            body["include"] = ["reasoning.encrypted_content"]
        if conversation.tools:
            schemas = map(dataclasses.asdict, conversation.tools)
            body["tools"] = [{"type": "function", **schema, "strict": False} for schema in schemas]
            body["tool_choice"] = "auto"
        return {name: value for name, value in body.items() if value not in (None, "", {})}

    def _reasoning(self) -> Json:
        effort = self.sampling.reasoning_effort
        settings: Json = {"effort": effort} if effort else {}
        if self._asks_for_summary and effort != "none":
            settings["summary"] = "auto"
        # By default, a user message makes the model drop its earlier reasoning, and our images are
        # sent as user messages.
        if self._profile.get("openai_responses_supports_reasoning_context"):
            settings["context"] = "all_turns"
        return settings

    def _read(self, body: Json, conversation: Conversation) -> ModelReply:
        if body.get("status") in ("failed", "cancelled"):
            raise RequestFailedError(ProviderFailure("passing", f"its reply is {body['status']}"))
        items = body["output"] or []
        calls = []
        for item in _of_type(items, "function_call"):
            call_id = conversation.unique_id(item.get("call_id") or item.get("id"))
            call = ModelCall.read(call_id, item.get("name"), item.get("arguments"))
            item.update(call_id=call.id, name=portable_name(call.tool), arguments=call.arguments)
            calls.append(call)
        contents = [item.get("content") for item in _of_type(items, "message")]
        incomplete = (body.get("incomplete_details") or {}).get("reason")
        declined = "".join(text_of(content, "refusal") for content in contents)
        if incomplete == "content_filter":
            declined = declined or "the provider's content filter stopped the reply"
        return ModelReply(
            text="\n\n".join(filter(None, map(text_of, contents))),
            reasoning="\n\n".join(filter(None, map(reasoning_of, _of_type(items, "reasoning")))),
            calls=calls,
            parts=items,
            model=self._served_model(body),
            cut_off=body.get("status") == "incomplete",
            ending=refusal(declined) if declined else None,
        )


def _of_type(items: Iterable[Json], kind: str) -> list[Json]:
    return [item for item in items if item["type"] == kind]


def _items(turn: Turn) -> Iterator[Json]:
    if turn.has_reply:
        yield from reply_items(turn)
    for call in turn.calls:
        yield {"type": "function_call_output", "call_id": call.id, "output": call.result.text}
    for content in turn.user_messages():
        yield {"type": "message", "role": "user", "content": input_parts(content, detail="auto")}
