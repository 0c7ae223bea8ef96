"""Fit the reasoning effort and temperature to what each Claude or OpenAI model accepts.

The facts come from pydantic-ai's model profiles. Importing pydantic-ai takes seconds, so it is
imported only for a model name that it could know.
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
    """The reasoning effort and temperature that are actually sent to a model.

    Attributes:
        changes: Maps each option that could not take effect to its replacement and a warning.
    """

    model: str
    reasoning_effort: str | None
    temperature: float | None
    changes: dict[str, tuple[Any, str]] = field(default_factory=dict)

    def replace(self, option: str, value: Any, why: str) -> None:
        """Override an option and record a warning, unless it is unset or already has that value.

        Args:
            option: `reasoning_effort` or `temperature`.
            value: The value to send instead, or None to send none.
            why: The end of the warning, after the model's name, such as "takes no temperature".
        """
        if (given := getattr(self, option)) not in (None, value):
            outcome = "is not sent" if value is None else f"is sent as {value}"
            flag = f"--{option.replace('_', '-')}"
            self.changes[option] = value, f"{flag} {given} {outcome}: {self.model} {why}."
            setattr(self, option, value)

    def limit_effort(self, accepted: Sequence[str]) -> None:
        """Round the effort up to the nearest accepted level, or else down to the highest.

        Args:
            accepted: The levels that the model accepts. If there are none, no effort is sent.
        """
        if self.reasoning_effort is None:
            return
        ordered = [effort for effort in _EFFORTS if effort in accepted]
        higher = [e for e in _EFFORTS[_EFFORTS.index(self.reasoning_effort) :] if e in accepted]
        nearest = next(iter(higher or ordered[::-1]), None)
        why = f"takes only {', '.join(ordered)}" if ordered else "has no reasoning effort"
        self.replace("reasoning_effort", nearest, why)


def load_profile(model: str) -> None:
    """Import a model's profile ahead of time, so that the slow import is not timed in the run."""
    claude_profile(model)
    openai_profile(model)


def claude_profile(model: str) -> Mapping[str, Any]:
    """Return a Claude model's profile, even under a gateway's name. It is empty for others."""
    if not (found := re.search(r"claude-.*", model.lower())):
        return {}
    from pydantic_ai.profiles.anthropic import anthropic_model_profile

    return anthropic_model_profile(found[0].replace(".", "-")) or {}


def binds_reasoning(model: str) -> bool:
    """Return whether a model rejects its past reasoning once anything before it has changed."""
    return bool(claude_profile(model).get("anthropic_binds_thinking_blocks"))


def limit_claude_effort(sampling: Sampling) -> None:
    """Fit the effort in `sampling` to a Claude model, if that model has effort levels."""
    profile = claude_profile(sampling.model)
    if profile.get("anthropic_supports_adaptive_thinking"):
        accepted = ["low", "medium", "high"]
        if not profile.get("thinking_always_enabled"):
            accepted.append("none")
        accepted += [e for e in ("xhigh", "max") if profile.get(f"anthropic_supports_{e}_effort")]
        sampling.limit_effort(accepted)


def claude_fields(sampling: Sampling, max_tokens: int) -> Json:
    """Return the Messages API's thinking and effort fields, and fit `sampling` to the model.

    Args:
        sampling: The requested settings, which are changed in place.
        max_tokens: The most output tokens in a reply, which bounds the thinking budget.
    """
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
    effort = sampling.reasoning_effort
    thinks_by_default = profile.get("thinking_enabled_by_default")
    # Without `display`, thinking blocks arrive empty, and the model's notes between calls are lost.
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

    default_budget = {
        str(level): tokens for level, tokens in ANTHROPIC_THINKING_BUDGET_MAP.items()
    }[effort]
    # Leave a quarter of the tokens for the answer.
    budget = max(min(default_budget, max_tokens * 3 // 4), _SMALLEST_THINKING_BUDGET)
    return {"thinking": {"type": "enabled", "budget_tokens": budget}}


def openai_profile(model: str) -> Mapping[str, Any]:
    """Return the profile of a model that OpenAI hosts. It is empty for any other model."""
    if not _OPENAI_NAME.match(model):
        return {}
    from pydantic_ai.providers.openai import OpenAIProvider

    return OpenAIProvider.model_profile(model) or {}


def limit_openai_sampling(sampling: Sampling, *, responses: bool) -> None:
    """Fit the effort and temperature to an OpenAI model. Other models are left alone.

    Args:
        sampling: The requested settings, which are changed in place.
        responses: True for the Responses API, and False for Chat Completions.
    """
    if not (profile := openai_profile(sampling.model)):
        return
    if profile.get("openai_supports_reasoning"):
        accepted = set(profile.get("openai_reasoning_efforts") or _EFFORTS)
        supported = {
            "none": profile.get("openai_supports_reasoning_effort_none"),
            "minimal": "openai_reasoning_efforts" in profile,
            "max": responses and profile.get("openai_responses_supports_max_reasoning_effort"),
        }
        sampling.limit_effort([effort for effort in accepted if supported.get(effort, True)])
    # A later model may reason, and just be missing from the profiles.
    elif re.match(r"gpt-[345]", sampling.model):
        sampling.limit_effort([])
    if _is_reasoning_on(sampling, profile):
        sampling.replace("temperature", None, "takes no temperature while it reasons")


def require_chat_tools(model: str, effort: str | None) -> None:
    """Check that a model can call tools through Chat Completions at this reasoning effort.

    Raises:
        ConfigError: If it can do so only through the Responses API.
    """
    sampling = Sampling(model, effort, None)
    profile = openai_profile(model)
    limit_openai_sampling(sampling, responses=False)
    needs_reasoning_off = profile.get("openai_chat_function_tools_require_reasoning_off")
    if needs_reasoning_off and _is_reasoning_on(sampling, profile):
        raise ConfigError(
            f"{model} can't call tools through Chat Completions while it reasons. It needs the "
            f"Responses API: use --planner api --model openai:{model}.",
            "unsupported_provider",
        )


def _is_reasoning_on(sampling: Sampling, profile: Mapping[str, Any]) -> bool:
    if sampling.reasoning_effort is None:
        return bool(profile.get("thinking_enabled_by_default"))
    return sampling.reasoning_effort != "none"
