"""Keep a reply for a later fork, and build a fork's first request from such replies."""

import dataclasses

from pydantic import TypeAdapter
from pydantic_ai.messages import (
    ModelResponse,
    ModelResponsePart,
    TextPart,
    ToolCallPart,
    ToolReturnPart,
)

from rpent_nb.planner_toolkit import PlannerToolkit
from rpent_nb.planners import handover
from rpent_nb.planners.api.history import History
from rpent_nb.prompt_bundle import PromptBundle
from rpent_nb.transcript import Native

_REPLY = TypeAdapter(ModelResponse)
_KEPT = {"parts", "model_name", "provider_name", "provider_response_id"}


def _source(toolkit: PlannerToolkit) -> str:
    return f"api {toolkit.options.model}"


def native(reply: ModelResponse, toolkit: PlannerToolkit) -> Native:
    """A reply as pydantic-ai has it."""
    kept = _REPLY.dump_python(reply, mode="json", include=_KEPT, exclude_none=True)
    return Native(source=_source(toolkit), parts=[kept])


def _rebuild(past: handover.PastReply) -> ModelResponse:
    text: list[ModelResponsePart] = [TextPart(past.text)] if past.text else []
    reply = _REPLY.validate_python(past.native[0]) if past.native else ModelResponse(text)
    parts = past.fit(
        reply.parts,
        lambda part: part.tool_call_id if isinstance(part, ToolCallPart) else None,
        lambda call: ToolCallPart(call.tool, call.arguments, call.id),
    )
    return dataclasses.replace(reply, parts=parts)


def opening(prompts: PromptBundle, toolkit: PlannerToolkit) -> History:
    """The conversation before the run's first request. Images are pruned as they were at first."""
    history = History(prompts.system)
    if not prompts.history:
        history.say(prompts.user, toolkit.encode_images(prompts.images))
    for past in handover.replies(prompts.history, _source(toolkit)):
        if past.text or past.calls:
            history.request()
            history.add_reply(_rebuild(past))
        for call in past.calls:
            part = ToolReturnPart(call.tool, call.result.text, call.id)
            history.answer(part, toolkit.recall_images(call.result))
        for message in past.then:
            history.say(message.text, toolkit.recall_images(message))
    return history
