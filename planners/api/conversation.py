"""The loop of requests and tool calls."""

import asyncio

from pydantic_ai.direct import model_request
from pydantic_ai.exceptions import (
    ModelAPIError,
    ModelHTTPError,
    OutputTokenLimitExceeded,
    UnexpectedModelBehavior,
)
from pydantic_ai.messages import ModelMessage, ModelRequest, ModelResponse, ToolReturnPart
from pydantic_ai.models import Model, ModelRequestParameters
from pydantic_ai.tools import ToolDefinition

from rpent_nb.errors import PlannerError
from rpent_nb.options import NUDGES
from rpent_nb.planner_toolkit import PlannerToolkit
from rpent_nb.planners.api.resume import native, opening
from rpent_nb.planners.online import NUDGE, PING
from rpent_nb.planners.rate_limit import RateLimit
from rpent_nb.prompt_bundle import PromptBundle
from rpent_nb.result import Tokens, Usage


def _usage(reply: ModelResponse) -> Usage:
    used = reply.usage
    tokens = Tokens(
        input=used.input_tokens,
        output=used.output_tokens,
        cache_read=used.cache_read_tokens,
        cache_write=used.cache_write_tokens,
    )
    try:
        cost = None if used.unmeasured_requests else float(reply.cost().total_price)
    except (LookupError, ValueError):
        cost = None
    return Usage(tokens=tokens, cost=cost)


async def _ask(
    model: Model,
    messages: list[ModelMessage],
    parameters: ModelRequestParameters | None = None,
    limit: RateLimit | None = None,
) -> ModelResponse | None:
    """The reply, or None if the tokens ran out before any of it came."""
    server = model.base_url or "the provider"
    while True:
        try:
            return await model_request(model, messages, model_request_parameters=parameters)
        except OutputTokenLimitExceeded:
            return None
        except ModelHTTPError as error:
            if not (limit and await limit.wait(error.status_code)):
                raise PlannerError.from_status(server, error.status_code, error.body) from error
        except ModelAPIError as error:
            raise PlannerError.from_network(server, error) from error
        except UnexpectedModelBehavior as error:
            message = f"{server} gave no valid reply: {error}"
            raise PlannerError(message, "provider_error") from error


async def ping(model: Model) -> str:
    """The model's answer to the smallest request."""
    reply = await _ask(model, [ModelRequest.user_text_prompt(PING)])
    return (reply and reply.text) or ""


async def converse(
    model: Model, prompts: PromptBundle, toolkit: PlannerToolkit, limit: RateLimit
) -> None:
    """Take turns with the model until the run ends, or the model stops calling tools."""
    tools = [
        ToolDefinition(
            name=schema.name,
            description=schema.description,
            parameters_json_schema=schema.parameters,
            strict=False,
        )
        for schema in toolkit.schemas
    ]
    parameters = ModelRequestParameters(function_tools=tools)
    history = opening(prompts, toolkit)
    silent_turns = 0
    while True:
        for words in toolkit.inbox():
            history.say(words)
        reply = await _ask(model, history.request(), parameters, limit)
        if reply is None:
            return toolkit.report_limit("max_tokens")
        history.add_reply(reply)
        toolkit.report_turn(reply.text or "", _usage(reply), native(reply, toolkit))
        if reply.finish_reason == "length":  # Its last call may be cut short, so none is made.
            return toolkit.report_limit("max_tokens")
        silent_turns = 0 if reply.tool_calls else silent_turns + 1
        if silent_turns > NUDGES:
            return None

        results = [
            await asyncio.to_thread(
                toolkit.dispatch_raw, call.tool_name, call.args or {}, call.tool_call_id
            )
            for call in reply.tool_calls
        ]
        toolkit.begin_turn()
        for call, result in zip(reply.tool_calls, results, strict=True):
            part = ToolReturnPart(call.tool_name, result.text, call.tool_call_id)
            history.answer(part, toolkit.encode_images(result.images))
        if silent_turns:
            toolkit.report_prompt(NUDGE)
            history.say(NUDGE)
