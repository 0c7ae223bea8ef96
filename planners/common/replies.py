"""A model's reply in no protocol's form, and what to say to one that made no call."""

import json
import re
from dataclasses import dataclass, field
from typing import Any

from rpent_nb._util.sanitize import parse_arguments
from rpent_nb.errors import RunEnded
from rpent_nb.planners.common.faults import ProviderFailure
from rpent_nb.planners.common.llm_defaults import NUDGE, Json
from rpent_nb.record.result import Limit, Usage
from rpent_nb.runner.planner_toolkit import PlannerToolkit

CUT_OFF_NUDGE = (
    "Your reply was cut off at the token limit, so none of its calls was made. Think less, and go "
    "on by calling a tool, or call finish."
)

# How open models write a call before their server's parser takes it out of the text.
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
    """A call in a reply. `arguments` is JSON text, which may be broken."""

    id: str
    tool: str
    arguments: str

    @classmethod
    def read(cls, call_id: str, name: Any, arguments: Any) -> "ModelCall":
        """Accept arguments as text or as an object, and a name with OpenAI's inner prefix."""
        text = arguments if isinstance(arguments, str) else json.dumps(arguments or {})
        return cls(call_id, str(name or "").strip().removeprefix("functions."), text)

    @property
    def parsed(self) -> Json:
        """The arguments as an object, which is empty if they are broken."""
        return parse_arguments(self.arguments) or {}


def valid_arguments(text: str) -> str:
    """A past call's arguments as a server can parse them: unchanged, if they are a JSON object."""
    try:
        if isinstance(json.loads(text), dict):
            return text
    except (ValueError, RecursionError):
        pass
    return json.dumps(parse_arguments(text) or {})


@dataclass
class ModelReply:
    """One reply.

    Attributes:
        parts: As the provider sent it, with only the changes that it needs to take it back.
        model: The model that the server names.
        cut_off: Whether it ended at the token cap.
        ending: A refusal, or an overflow of the context, which ends the run.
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
    """The ending of a reply in which the model, or its provider's filter, declined."""
    return ProviderFailure("refusal", str(reason or "no reason was given"))


class Nudges:
    """Counts the replies in a row that make no call, and ends the run after `allowed` of them."""

    def __init__(self, toolkit: PlannerToolkit, allowed: int) -> None:
        self._toolkit, self._allowed = toolkit, allowed
        self._silent: list[str] = []

    def after(self, text: str, *, made_calls: bool, cut_off: bool) -> str | None:
        """What to say after a reply, or None if it needs no nudge.

        Args:
            text: The reply's words and reasoning.
            made_calls: Whether any of its calls is made.
            cut_off: Whether it ended at the token cap.

        Raises:
            RunEnded: If no nudge is left.
        """
        if made_calls:
            self._silent.clear()
            return None
        self._silent.append(text)
        has_tools = bool(self._toolkit.tools)
        is_spent = len(self._silent) > self._allowed
        if cut_off and (is_spent or not has_tools):
            self._end("max_tokens", None)
        elif is_spent and has_tools:
            has_call = any(map(self._holds_a_call, self._silent))
            self._end("no_tool_call", _NO_PARSER if has_call else None)
        return CUT_OFF_NUDGE if cut_off else NUDGE

    def _holds_a_call(self, text: str) -> bool:
        names = (name.rpartition("__")[2] for name in _CALL_AS_JSON.findall(text))
        return bool(_CALL_MARKUP.search(text)) or any(name in self._toolkit.tools for name in names)

    def _end(self, limit: Limit, why: str | None) -> None:
        self._toolkit.report_limit(limit, why)
        raise RunEnded(limit)
