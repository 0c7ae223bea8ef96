"""The replies that make up a `ScriptedServer`'s script."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, get_args

from rpent_nb.errors import UsageError, unknown_name_message

ScriptedFault = Literal["overloaded", "rate_limit", "quota", "context_window"]


@dataclass(frozen=True)
class ToolCall:
    """A tool call in a scripted reply.

    Attributes:
        name: The tool's name.
        arguments: A mapping, or text that is sent as it is, even if it is not JSON.
        id: The call's id. By default, a new one in the provider's format.
    """

    name: str
    arguments: Mapping[str, Any] | str = field(default_factory=dict)
    id: str | None = None


@dataclass(frozen=True)
class Reply:
    """A `ScriptedServer`'s answer to one request: a model's reply, or a failure.

    Attributes:
        text: The model's message or, with an error `status`, the error's message.
        calls: The reply's tool calls.
        cut_off: Whether to report that the reply ended at the token limit.
        broken: Whether to drop the connection halfway through the reply.
        status: The HTTP status.
        headers: Extra response headers, such as `Retry-After`.
        delay_s: How many seconds to wait before answering.
        input_tokens: The input tokens to report, cached ones included.
        cached_tokens: How many of those to report as read from the cache.
        output_tokens: The output tokens to report.
        thinking: Reasoning to put before the rest, in the protocol's own format.
        refusal: If set, the model declines for this reason. Any `text` and `calls` are still sent.
        fault: Fail with the provider's own status and message for `overloaded`, `rate_limit`,
            `quota` or `context_window`.
        in_band: Whether to report the `fault` or the error `status` inside an HTTP 200 response or
            its stream.
        model: The model that the reply names, if it is not the one that was asked for.
        has_usage: Whether the reply has token counts.
    """

    text: str = ""
    calls: Sequence[ToolCall] = ()
    cut_off: bool = False
    broken: bool = False
    status: int = 200
    headers: Mapping[str, str] = field(default_factory=dict)
    delay_s: float = 0.0
    input_tokens: int = 1000
    cached_tokens: int = 0
    output_tokens: int = 50
    thinking: str = ""
    refusal: str = ""
    fault: ScriptedFault | None = None
    in_band: bool = False
    model: str | None = None
    has_usage: bool = True

    def __post_init__(self) -> None:
        if self.fault not in (None, *get_args(ScriptedFault)):
            raise UsageError(unknown_name_message("fault", self.fault, get_args(ScriptedFault)))


def call(name: str, /, **arguments: Any) -> Reply:
    """Return a reply that consists of one tool call, such as `call("finish", status="stuck")`.

    Args:
        name: The tool's name.
        **arguments: Its arguments.
    """
    return Reply(calls=[ToolCall(name, arguments)])


def known_episode() -> list[Reply]:
    """Return replies that solve `libero_object_swap` task 2 with seed 0, and then finish."""
    return [
        call("move_to", xyz=[-0.2, -0.08, 0.25], gripper=-1),
        call("move_to", xyz=[-0.2, -0.08, 0.1], gripper=-1),
        call("set_gripper", gripper=1, steps=12),
        call("move_to", xyz=[-0.2, -0.08, 0.3], gripper=1),
        call("move_to", xyz=[0.005, 0.258, 0.3], gripper=1),
        call("move_to", xyz=[0.005, 0.258, 0.19], gripper=1),
        call("set_gripper", gripper=-1, steps=20),
        call("finish", status="success", summary="The salad dressing is in the basket."),
    ]
