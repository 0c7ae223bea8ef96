"""The providers that the scripted server can imitate: their rules, and their error formats."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, get_args

from rpent_nb.errors import UsageError, unknown_name_message
from rpent_nb.testing import rules
from rpent_nb.testing.request import Protocol
from rpent_nb.testing.script import ScriptedFault

Json = dict[str, Any]


class Complaint(NamedTuple):
    """An error's HTTP status, message and code, before it is put in a provider's JSON format."""

    status: int
    message: str
    code: str = ""


def _anthropic_error(complaint: Complaint) -> Json:
    kinds = {401: "authentication_error", 429: "rate_limit_error", 529: "overloaded_error"}
    other = "api_error" if complaint.status >= 500 else "invalid_request_error"
    error: Json = {"type": kinds.get(complaint.status, other), "message": complaint.message}
    if complaint.code:
        error["details"] = {"error_code": complaint.code}
    return {"type": "error", "error": error}


def _openai_error(complaint: Complaint) -> Json:
    kind = "server_error" if complaint.status >= 500 else "invalid_request_error"
    code = complaint.code or None
    return {"error": {"message": complaint.message, "type": code or kind, "code": code}}


def _google_error(complaint: Complaint) -> list[Json]:
    names = {429: "RESOURCE_EXHAUSTED", 500: "INTERNAL", 503: "UNAVAILABLE"}
    error: Json = {"code": complaint.status, "message": complaint.message}
    error["status"] = names.get(complaint.status, "INVALID_ARGUMENT")
    if complaint.code:
        error["details"] = [{"violations": [{"quotaId": complaint.code}]}]
    return [{"error": error}]


def _numbered_error(complaint: Complaint) -> Json:
    return {"error": {"code": complaint.status, "message": complaint.message}}


def _flat_error(complaint: Complaint) -> Json:
    return {"object": "error", "message": complaint.message, "code": complaint.status}


_OPENAI_FAULTS: Mapping[ScriptedFault, Complaint] = {
    "overloaded": Complaint(503, "The server is overloaded.", "server_is_overloaded"),
    "rate_limit": Complaint(429, "Rate limit reached. Try again soon.", "rate_limit_exceeded"),
    "quota": Complaint(429, "You exceeded your current quota.", "insufficient_quota"),
    "context_window": Complaint(
        400, "Your input exceeds the context window of this model.", "context_length_exceeded"
    ),
}
_GEMINI_QUOTA = "You exceeded your current quota, please check your plan and billing details."
_MAXIMUM_LENGTH = Complaint(400, "This model's maximum context length is 32768 tokens.")


@dataclass(frozen=True)
class Profile:
    """How one provider behaves.

    Attributes:
        name: The name that `ScriptedServer` takes.
        model: A model that it serves.
        protocols: The protocols that it speaks.
        checks: The rules that a request must pass.
        envelope: Puts an error in its JSON format.
        faults: Its error for each scripted fault, where that differs from OpenAI's.
        reasoning_field: The key of the reasoning in a Chat Completions reply, if it has one.
        max_request_bytes: The size beyond which a request gets HTTP 413.
    """

    name: str
    model: str
    protocols: tuple[Protocol, ...] = get_args(Protocol)
    checks: tuple[rules.Rule, ...] = ()
    envelope: Callable[[Complaint], Any] = _openai_error
    faults: Mapping[ScriptedFault, Complaint] = field(default_factory=dict)
    reasoning_field: str | None = "reasoning_content"
    max_request_bytes: int = 256 * 2**20

    def complaint(self, fault: ScriptedFault) -> Complaint:
        """Return this provider's status and message for a scripted fault."""
        return self.faults.get(fault, _OPENAI_FAULTS[fault])

    def error_body(self, complaint: Complaint, protocol: Protocol) -> Any:
        """Return an error as JSON. The Messages API always uses Anthropic's format."""
        return _anthropic_error(complaint) if protocol == "anthropic" else self.envelope(complaint)


_COMMON = (rules.calls_are_answered, rules.replies_are_not_empty)
_LOCAL = (*_COMMON, rules.arguments_are_json)
_CHAT_ONLY: tuple[Protocol, ...] = ("openai-chat",)

GENERIC = Profile("generic", "scripted", checks=_COMMON)
"""The default profile, which rejects only what every provider rejects."""

_VLLM = Profile(
    "vllm",
    "Qwen/Qwen3.6-27B",
    checks=(*_LOCAL, rules.output_messages_are_complete),
    envelope=_numbered_error,
    faults={"context_window": _MAXIMUM_LENGTH},
    reasoning_field="reasoning",
)
_ALL = (
    Profile(
        "anthropic",
        "claude-opus-5-6",
        ("anthropic",),
        (
            *_COMMON,
            rules.anthropic_blocks_are_valid,
            rules.anthropic_settings_are_valid,
            rules.anthropic_images_fit,
            rules.thinking_is_bound,
        ),
        faults={
            "overloaded": Complaint(529, "Overloaded"),
            "rate_limit": Complaint(429, "This request would exceed your rate limit."),
            "quota": Complaint(
                429, "You have reached your API usage limits.", "enforced_spend_limit_reached"
            ),
            "context_window": Complaint(
                400, "prompt is too long: 1000001 tokens > 1000000 maximum"
            ),
        },
        max_request_bytes=32_000_000,
    ),
    Profile(
        "openai",
        "gpt-5.5",
        ("openai", "openai-chat"),
        (*_COMMON, rules.openai_settings_are_valid, rules.reasoning_has_its_item),
        reasoning_field=None,
    ),
    Profile(
        "gemini",
        "gemini-3.8-flash",
        _CHAT_ONLY,
        (*_LOCAL, rules.calls_have_thought_signatures),
        _google_error,
        {
            "rate_limit": Complaint(429, _GEMINI_QUOTA, "GenerateRequestsPerMinutePerProject"),
            "quota": Complaint(429, _GEMINI_QUOTA, "GenerateRequestsPerDayPerProject"),
            "overloaded": Complaint(503, "The model is overloaded. Please try again later."),
            "context_window": Complaint(
                400, "The input token count exceeds the maximum number of tokens allowed (1048576)."
            ),
        },
        reasoning_field=None,
    ),
    Profile(
        "deepseek",
        "deepseek-flash",
        _CHAT_ONLY,
        (*_COMMON, rules.reasoning_content_comes_back),
        faults={"quota": Complaint(402, "Insufficient Balance"), "context_window": _MAXIMUM_LENGTH},
        max_request_bytes=48 * 2**20,
    ),
    Profile(
        "openrouter",
        "google/gemini-3.8-flash",
        _CHAT_ONLY,
        (*_LOCAL, rules.reasoning_details_come_back),
        _numbered_error,
        {
            "overloaded": Complaint(502, "Provider returned error"),
            "quota": Complaint(402, "Insufficient credits."),
            "context_window": _MAXIMUM_LENGTH,
        },
        reasoning_field="reasoning",
    ),
    Profile(
        "mistral",
        "mistral-large-latest",
        _CHAT_ONLY,
        (*_LOCAL, rules.mistral_messages_are_valid),
        _flat_error,
        {
            "context_window": Complaint(
                400, "Prompt too large for model with 32768 maximum context length"
            )
        },
        reasoning_field=None,
    ),
    _VLLM,
    replace(
        _VLLM,
        name="sglang",
        checks=_LOCAL,
        envelope=_flat_error,
        faults={
            "context_window": Complaint(
                400, "The input (40000 tokens) is longer than the model's context length (32768)."
            )
        },
        reasoning_field="reasoning_content",
    ),
    Profile(
        "llama.cpp",
        "local",
        checks=_LOCAL,
        envelope=_numbered_error,
        faults={
            "overloaded": Complaint(503, "Loading model"),
            "context_window": Complaint(400, "request exceeds the available context size"),
        },
    ),
    Profile("ollama", "qwen3.6:27b", checks=_LOCAL, reasoning_field="reasoning"),
)
PROFILES = {profile.name: profile for profile in _ALL}
"""Every provider, by name."""


def find_profile(name: str | None) -> Profile:
    """Return the profile with this name, in any letter case, or `GENERIC` for None.

    Raises:
        UsageError: If the name is unknown.
    """
    if name is None:
        return GENERIC
    if (folded := name.strip().lower()) not in PROFILES:
        raise UsageError(unknown_name_message("profile", name, PROFILES))
    return PROFILES[folded]
