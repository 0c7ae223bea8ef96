"""Workarounds for the differences between servers that implement Chat Completions."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self
from urllib.parse import urlsplit

from rpent_nb.planners.common.llm_defaults import Json

_FILLER_REPLY = "Results received."
_PLACEHOLDER_SIGNATURE = {"google": {"thought_signature": "skip_thought_signature_validator"}}
_DEEPSEEK_MAX_BYTES = 48 * 2**20
_OPENAI_REASONING_MODEL = re.compile(r"gpt-[5-9]|o\d")
_MISTRAL_MODEL = re.compile(r"(mi[sx]|pix|minis|magis|devs|codes)tral")
_DEEPSEEK_HOSTED_MODEL = re.compile(r"deepseek-(flash|pro|reasoner|v[4-9])[^:]*$")
# For each flag of `ChatDialect`: the error that calls for it, and the change as it is logged.
_WORKAROUNDS = {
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
    """One server's quirks, guessed from its URL and model name, or learned from its errors.

    Attributes:
        cap_field: The request field that limits output tokens. OpenAI's reasoning models reject
            `max_tokens`, and most other servers ignore or reject any other name.
        bridges_roles: Whether to insert an assistant message between a tool result and a user
            message, as Mistral requires.
        signs_calls: Whether the first call of each past reply needs a thought signature, as Gemini
            requires.
        needs_reasoning_field: Whether each past reply needs `reasoning_content`, as DeepSeek
            requires.
        is_deepseek: Whether the server is DeepSeek's own service.
    """

    cap_field: str
    bridges_roles: bool
    signs_calls: bool
    needs_reasoning_field: bool
    is_deepseek: bool

    @classmethod
    def expected_of(cls, url: str, model: str) -> Self:
        """Guess a server's dialect from its base URL and the model's name."""
        host = urlsplit(url).hostname
        name = model.lower()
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
        """The largest request that the server accepts, in bytes, or None if that is unknown."""
        return _DEEPSEEK_MAX_BYTES if self.is_deepseek else None

    def learn(self, error_message: str) -> str | None:
        """Turn on the workaround that a server's error message calls for.

        Args:
            error_message: What the server said when it rejected a request.

        Returns:
            A description of the change for the log, or None if no new workaround applies.
        """
        for rule, (pattern, change) in _WORKAROUNDS.items():
            if pattern.search(error_message) and not getattr(self, rule):
                setattr(self, rule, True)
                return change
        if self.cap_field == "max_tokens" and "max_completion_tokens' instead" in error_message:
            self.cap_field = "max_completion_tokens"
            return "sending max_completion_tokens"
        return None

    def apply(self, messages: Sequence[Json]) -> list[Json]:
        """Return all the messages, plus the fields and filler replies that this server needs."""
        fitted: list[Json] = []
        for message in messages:
            follows_result = bool(fitted) and fitted[-1]["role"] == "tool"
            if self.bridges_roles and follows_result and message["role"] == "user":
                fitted.append(
                    self._add_required_fields({"role": "assistant", "content": _FILLER_REPLY})
                )
            fitted.append(
                self._add_required_fields(message) if message["role"] == "assistant" else message
            )
        return fitted

    def _add_required_fields(self, reply: Json) -> Json:
        """Return an assistant message with the placeholder fields that this server needs."""
        if self.needs_reasoning_field and reply.get("reasoning_content") is None:
            reply = reply | {"reasoning_content": ""}
        if self.signs_calls and (calls := reply.get("tool_calls")):
            reply = reply | {
                "tool_calls": [{"extra_content": _PLACEHOLDER_SIGNATURE} | calls[0], *calls[1:]]
            }
        return reply
