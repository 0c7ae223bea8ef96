"""A model's reply in a protocol-neutral form, and the reminders for replies with no tool call."""

import json
import re
from dataclasses import dataclass, field
from typing import Any

from rpent_nb._util.sanitize import parse_arguments
from rpent_nb.errors import RunEnded
from rpent_nb.planners.common.faults import ProviderFailure
from rpent_nb.planners.common.llm_defaults import NUDGE, Json
from rpent_nb.record.run_record import Limit, Usage
from rpent_nb.runner.planner_toolkit import PlannerToolkit
from rpent_nb.tools.argument_limit import cut_name, text_within_limit, within_limit

CUT_OFF_NUDGE = (
    "Your reply was cut off at the token limit, so none of its calls was made. Think less, and go "
    "on by calling a tool, or call finish."
)

# The markup in which open models write a call, which the server's tool parser should extract.
_CALL_MARKUP = re.compile(
    r"<tool_call>|<function[= ]|<invoke name=|\[TOOL_CALLS\]|to=functions\."
    r"|<[|\uff5c](tool.call|python_tag|DSML)"
)
_CALL_AS_JSON = re.compile(r'"name"\s*:\s*"([\w-]+)"\s*,\s*"(?:arguments|parameters)"')
_NO_PARSER = (
    "The model wrote its calls as text, and the server did not turn them into tool calls. The "
    "likely cause is the server's tool parser: for vLLM and SGLang set --tool-call-parser, and for "
    "llama.cpp --jinja."
)


@dataclass(frozen=True)
class ModelCall:
    """A tool call that a model asked for.

    Attributes:
        id: The call's id.
        tool: The tool's name, which may not exist.
        arguments: JSON text, which may be malformed. If it was oversized it has been cut, and the
            dispatcher will refuse it.
    """

    id: str
    tool: str
    arguments: str

    @classmethod
    def read(cls, call_id: str, name: Any, arguments: Any) -> "ModelCall":
        """Build a call from the raw fields of a reply.

        Args:
            call_id: The call's id.
            name: The tool's name. OpenAI's internal `functions.` prefix is removed.
            arguments: JSON text, or an object that is already parsed.
        """
        text = arguments if isinstance(arguments, str) else _as_json(arguments or {})
        tool = str(name or "").strip().removeprefix("functions.")
        return cls(call_id, cut_name(tool), text_within_limit(text))

    @property
    def parsed(self) -> Json:
        """The arguments as a dict, which is empty if they can't be parsed."""
        return parse_arguments(self.arguments) or {}


def _as_json(arguments: Any) -> str:
    if isinstance(arguments, dict):
        arguments = within_limit(arguments)
    return json.dumps(arguments)


def valid_arguments(text: str) -> str:
    """Return a past call's arguments as JSON that a server can parse.

    A JSON object is returned unchanged, one that was encoded twice is decoded once, and anything
    else becomes `{}`.
    """
    try:
        if isinstance(json.loads(text), dict):
            return text
    except (ValueError, RecursionError):
        pass
    return json.dumps(parse_arguments(text) or {})


@dataclass
class ModelReply:
    """One parsed reply from a model.

    Attributes:
        text: The reply's message.
        reasoning: As much of the model's reasoning as the provider shows.
        calls: The tool calls, in order.
        parts: The reply in the provider's format, changed only as needed to send it back.
        model: The model that replied, as the server names it.
        usage: The tokens and cost of the request.
        cut_off: Whether the reply was truncated at the token limit.
        ending: A refusal or a context overflow, either of which ends the run.
    """

    text: str
    reasoning: str
    calls: list[ModelCall]
    parts: list[Json]
    model: str
    usage: Usage = field(default_factory=Usage)
    cut_off: bool = False
    ending: ProviderFailure | None = None


def refusal(reason: object) -> ProviderFailure:
    """Return the failure for a reply that the model, or its provider's filter, declined to give."""
    return ProviderFailure("refusal", str(reason or "no reason was given"))


class Nudges:
    """Reminds a model to call a tool, and ends the run if it repeatedly does not.

    Args:
        toolkit: The run's toolkit.
        allowed: How many consecutive replies with no call get a reminder. The next ends the run.
    """

    def __init__(self, toolkit: PlannerToolkit, allowed: int) -> None:
        self._toolkit = toolkit
        self._allowed = allowed
        self._texts_without_calls: list[str] = []

    def after(self, text: str, *, made_calls: bool, cut_off: bool) -> str | None:
        """Count a reply, and return the reminder to send, or None if it needs none.

        Args:
            text: The reply's message and reasoning.
            made_calls: Whether any of its calls will be run.
            cut_off: Whether it was truncated at the token limit.

        Raises:
            RunEnded: If no reminder is left.
        """
        if made_calls:
            self._texts_without_calls.clear()
            return None
        self._texts_without_calls.append(text)
        has_tools = bool(self._toolkit.tools)
        is_over_limit = len(self._texts_without_calls) > self._allowed
        if cut_off and (is_over_limit or not has_tools):
            self._end("max_tokens", None)
        elif is_over_limit and has_tools:
            has_call = any(map(self._has_unparsed_call, self._texts_without_calls))
            self._end("no_tool_call", _NO_PARSER if has_call else None)
        return CUT_OFF_NUDGE if cut_off else NUDGE

    def _has_unparsed_call(self, text: str) -> bool:
        """Return whether the text contains a tool call that the server failed to parse."""
        names = (name.rpartition("__")[2] for name in _CALL_AS_JSON.findall(text))
        return bool(_CALL_MARKUP.search(text)) or any(name in self._toolkit.tools for name in names)

    def _end(self, limit: Limit, why: str | None) -> None:
        self._toolkit.report_limit(limit, why)
        raise RunEnded(limit)
