"""Convert a fork's history to the items that are injected into a new Codex thread."""

from collections.abc import Iterable, Iterator

from rpent_nb.planners.common import mcp_server
from rpent_nb.planners.common.history import Turn
from rpent_nb.planners.common.llm_defaults import Json
from rpent_nb.planners.common.responses_api import input_parts, reply_items


def history_items(turns: Iterable[Turn]) -> Iterator[Json]:
    """Yield the turns as items of the Responses API, with our tools in their MCP namespace."""
    for turn in turns:
        if turn.has_reply:
            yield from reply_items(turn, namespace=mcp_server.NAMESPACE)
        for call in turn.calls:
            output = call.native_result or {"output": input_parts(call.result, detail="high")}
            yield {"type": "function_call_output", "call_id": call.id, **output}
        for message in turn.then:
            yield {
                "type": "message",
                "role": "user",
                "content": input_parts(message, detail="high"),
            }
