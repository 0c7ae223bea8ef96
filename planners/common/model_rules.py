"""Which settings each Claude and OpenAI model takes. The facts come from pydantic-ai's profiles.

Importing pydantic-ai takes seconds, so that is done only for a model that it could know.
"""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from rpent_nb.errors import ConfigError
from rpent_nb.planners.common.llm_defaults import Json

_EFFORTS = ("none", "minimal", "low", "medium", "high", "xhigh", "max")
_OPENAI_NAME = re.compile(r"gpt-\d|o\d")
_SMALLEST_THINKING_BUDGET = 1024  # Anthropic's minimum, in tokens.


@dataclass
class Sampling:
    """The effort and temperature that a model will really get.

    Attributes:
        changes: For each option that could not take effect: the value in its place, and a warning.
    """

    model: str
    reasoning_effort: str | None
    temperature: float | None
    changes: dict[str, tuple[Any, str]] = field(default_factory=dict)

    def replace(self, option: str, value: Any, why: str) -> None:
        """Use `value` in place of an option's, if that differs. `why` follows the model's name."""
        if (given := getattr(self, option)) not in (None, value):
            outcome = "is not sent" if value is None else f"is sent as {value}"
            flag = f"--{option.replace('_', '-')}"
            self.changes[option] = value, f"{flag} {given} {outcome}: {self.model} {why}."
            setattr(self, option, value)

    def limit_effort(self, accepted: Sequence[str]) -> None:
        """Use the lowest accepted effort that is not below the given one, or else the highest."""
        if self.reasoning_effort is None:
            return
        ordered = [effort for effort in _EFFORTS if effort in accepted]
        higher = [e for e in _EFFORTS[_EFFORTS.index(self.reasoning_effort) :] if e in accepted]
        nearest = next(iter(higher or ordered[::-1]), None)
        why = f"takes only {', '.join(ordered)}" if ordered else "has no reasoning effort"
        self.replace("reasoning_effort", nearest, why)


def load_profile(model: str) -> None:
    """Do the slow imports for a model, before the run's clock starts."""
    claude_profile(model)
    openai_profile(model)


def claude_profile(model: str) -> Mapping[str, Any]:
    """What is known of a Claude model, under a gateway's name for it too. Empty for any other."""
    if not (found := re.search(r"claude-.*", model.lower())):
        return {}
    from pydantic_ai.profiles.anthropic import anthropic_model_profile

    return anthropic_model_profile(found[0].replace(".", "-")) or {}


def binds_reasoning(model: str) -> bool:
    """Whether a model refuses its earlier reasoning once anything before it has changed."""
    return bool(claude_profile(model).get("anthropic_binds_thinking_blocks"))


def limit_claude_effort(sampling: Sampling) -> None:
    """Fit the effort to a Claude model that has effort levels."""
    profile = claude_profile(sampling.model)
    if profile.get("anthropic_supports_adaptive_thinking"):
        accepted = ["low", "medium", "high"]
        accepted += [] if profile.get("thinking_always_enabled") else ["none"]
        accepted += [e for e in ("xhigh", "max") if profile.get(f"anthropic_supports_{e}_effort")]
        sampling.limit_effort(accepted)


def claude_fields(sampling: Sampling, max_tokens: int) -> Json:
    """The Messages API's fields for thinking and temperature. `sampling` is fitted to the model."""
    profile = claude_profile(sampling.model)
    limit_claude_effort(sampling)
    fields = _claude_thinking(sampling, profile, max_tokens)
    thinks = fields.get("thinking", {}).get("type") in ("adaptive", "enabled")
    if profile.get("anthropic_disallows_sampling_settings"):
        sampling.replace("temperature", None, "takes no temperature")
    elif thinks and profile:
        sampling.replace("temperature", None, "takes no temperature while it thinks")
    return fields


def _claude_thinking(sampling: Sampling, profile: Mapping[str, Any], max_tokens: int) -> Json:
    effort, thinks_by_default = (
        sampling.reasoning_effort,
        profile.get("thinking_enabled_by_default"),
    )
    # Without `display`, the thinking blocks come empty, and the model's notes with them.
    adaptive = {"thinking": {"type": "adaptive", "display": "summarized"}}
    if effort is None:
        return adaptive if thinks_by_default else {}
    if effort == "none":
        if profile.get("anthropic_disables_thinking_with_between_tools"):
            return {"thinking": {"type": "between_tools"}}
        return {"thinking": {"type": "disabled"}} if thinks_by_default or not profile else {}
    if profile.get("anthropic_supports_adaptive_thinking"):
        return adaptive | {"output_config": {"effort": effort}}
    if max_tokens <= _SMALLEST_THINKING_BUDGET:
        why = f"can think only with --max-tokens over {_SMALLEST_THINKING_BUDGET}"
        sampling.replace("reasoning_effort", None, why)
        return {}
    from pydantic_ai.profiles.anthropic import ANTHROPIC_THINKING_BUDGET_MAP

    usual = {str(level): tokens for level, tokens in ANTHROPIC_THINKING_BUDGET_MAP.items()}[effort]
    budget = max(min(usual, max_tokens * 3 // 4), _SMALLEST_THINKING_BUDGET)  # Room to answer.
    return {"thinking": {"type": "enabled", "budget_tokens": budget}}


def openai_profile(model: str) -> Mapping[str, Any]:
    """What is known of one of OpenAI's hosted models. Empty for any other."""
    if not _OPENAI_NAME.match(model):
        return {}
    from pydantic_ai.providers.openai import OpenAIProvider

    return OpenAIProvider.model_profile(model) or {}


def limit_openai_sampling(sampling: Sampling, *, responses: bool) -> None:
    """Fit the effort and temperature to an OpenAI model, in Responses or Chat Completions."""
    if not (profile := openai_profile(sampling.model)):
        return
    if profile.get("openai_supports_reasoning"):
        accepted = set(profile.get("openai_reasoning_efforts") or _EFFORTS)
        takes = {
            "none": profile.get("openai_supports_reasoning_effort_none"),
            "minimal": "openai_reasoning_efforts" in profile,
            "max": responses and profile.get("openai_responses_supports_max_reasoning_effort"),
        }
        sampling.limit_effort([effort for effort in accepted if takes.get(effort, True)])
    elif re.match(r"gpt-[345]", sampling.model):  # A later model may only be new to the profiles.
        sampling.limit_effort([])
    if _reasons(sampling, profile):
        sampling.replace("temperature", None, "takes no temperature while it reasons")


def require_chat_tools(model: str, effort: str | None) -> None:
    """Raise `ConfigError` for a model that calls tools only through the Responses API."""
    sampling, profile = Sampling(model, effort, None), openai_profile(model)
    limit_openai_sampling(sampling, responses=False)
    if profile.get("openai_chat_function_tools_require_reasoning_off") and _reasons(
        sampling, profile
    ):
        raise ConfigError(
            f"{model} can't call tools through Chat Completions while it reasons. It needs the "
            f"Responses API: use --planner api --model openai:{model}.",
            "unsupported_provider",
        )


def _reasons(sampling: Sampling, profile: Mapping[str, Any]) -> bool:
    if sampling.reasoning_effort is None:
        return bool(profile.get("thinking_enabled_by_default"))
    return sampling.reasoning_effort != "none"
