"""Where servers that speak Chat Completions disagree with each other."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self
from urllib.parse import urlsplit

from rpent_nb.planners.common.llm_defaults import Json

_BRIDGE = "Results received."
_UNSIGNED = {"google": {"thought_signature": "skip_thought_signature_validator"}}
_DEEPSEEK_MAX_BYTES = 48 * 2**20
_OPENAI_REASONING_MODEL = re.compile(r"gpt-[5-9]|o\d")
_MISTRAL_MODEL = re.compile(r"(mi[sx]|pix|minis|magis|devs|codes)tral")
_DEEPSEEK_HOSTED_MODEL = re.compile(r"deepseek-(flash|pro|reasoner|v[4-9])[^:]*$")
# For each rule: how a server complains when it is broken, and what we then do.
_LESSONS = {
    "bridges_roles": (
        re.compile(r"user.{0,30}(after|follow).{0,30}tool|roles must alternate", re.I),
        "putting an assistant message between tool results and a user message",
    ),
    "signs_calls": (
        re.compile(r"missing a .?thought.signature", re.I),
        "marking other models' calls as unsigned",
    ),
    "needs_reasoning_field": (
        re.compile(
            r"reasoning_content.{0,60}(passed back|missing)|missing.{0,5}reasoning_content", re.I
        ),
        "giving every earlier reply a reasoning_content",
    ),
}


@dataclass
class ChatDialect:
    """One server's rules: expected from its address and model, or learnt from its complaints.

    Attributes:
        cap_field: The name of the token cap. OpenAI's reasoning models refuse `max_tokens`, and
            most other servers ignore or refuse anything else.
        bridges_roles: No user message may follow a tool result, as with Mistral.
        signs_calls: Every earlier reply's first call needs a signature, as with Gemini.
        needs_reasoning_field: Every earlier reply needs `reasoning_content`, as with DeepSeek.
        is_deepseek: Whether it is DeepSeek's own service.
    """

    cap_field: str
    bridges_roles: bool
    signs_calls: bool
    needs_reasoning_field: bool
    is_deepseek: bool

    @classmethod
    def expected_of(cls, url: str, model: str) -> Self:
        """The rules that a server probably has."""
        host, name = urlsplit(url).hostname, model.lower()
        is_openai = host == "api.openai.com" or _OPENAI_REASONING_MODEL.match(name)
        is_deepseek = host == "api.deepseek.com" or bool(_DEEPSEEK_HOSTED_MODEL.match(name))
        return cls(
            cap_field="max_completion_tokens" if is_openai else "max_tokens",
            bridges_roles=host == "api.mistral.ai" or bool(_MISTRAL_MODEL.search(name)),
            signs_calls=name.removeprefix("models/").startswith("gemini"),
            needs_reasoning_field=is_deepseek,
            is_deepseek=is_deepseek,
        )

    @property
    def max_request_bytes(self) -> int | None:
        """The size of the largest request, where it is known."""
        return _DEEPSEEK_MAX_BYTES if self.is_deepseek else None

    def learn(self, complaint: str) -> str | None:
        """Take up the rule that a complaint names. Returns the change in words, or None."""
        for rule, (pattern, change) in _LESSONS.items():
            if pattern.search(complaint) and not getattr(self, rule):
                setattr(self, rule, True)
                return change
        if self.cap_field == "max_tokens" and "max_completion_tokens' instead" in complaint:
            self.cap_field = "max_completion_tokens"
            return "sending max_completion_tokens"
        return None

    def apply(self, messages: Sequence[Json]) -> list[Json]:
        """The messages, with what this server needs added. Nothing is taken away."""
        fitted: list[Json] = []
        for message in messages:
            follows_result = bool(fitted) and fitted[-1]["role"] == "tool"
            if self.bridges_roles and follows_result and message["role"] == "user":
                fitted.append(self._complete({"role": "assistant", "content": _BRIDGE}))
            fitted.append(self._complete(message) if message["role"] == "assistant" else message)
        return fitted

    def _complete(self, reply: Json) -> Json:
        if self.needs_reasoning_field and reply.get("reasoning_content") is None:
            reply = reply | {"reasoning_content": ""}
        if self.signs_calls and (calls := reply.get("tool_calls")):
            reply = reply | {"tool_calls": [{"extra_content": _UNSIGNED} | calls[0], *calls[1:]]}
        return reply
