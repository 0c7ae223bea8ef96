"""Name and describe spans, after OpenTelemetry's GenAI semantic conventions where they apply.

No span has a prompt, a reply, or a call's arguments or result.
"""

from collections.abc import Iterable, Mapping
from typing import Any

from rpent_nb._util import redaction
from rpent_nb._util.sanitize import printable
from rpent_nb.record.result import Result
from rpent_nb.record.run_record import Tokens
from rpent_nb.record.spans.writers import Attributes, SpanData
from rpent_nb.record.trace import CallRecord

_MAX_CHARS = 500
# The conventions' names for providers, by the prefix of `--model` and by planner.
_PREFIXES = {
    "anthropic": "anthropic",
    "openai": "openai",
    "openai-chat": "openai",
    "google": "gcp.gemini",
}
_PLANNERS = {"claude_code": "anthropic", "codex": "openai", "chat": "openai"}


class SpanWording:
    """Fills in spans. All their text passes here, so that it is short and has no key.

    Args:
        secrets: The keys to mask, beside those in the environment.
    """

    def __init__(self, secrets: Iterable[str]) -> None:
        self._secrets = list(secrets)

    def new(self, name: str, start_ns: int, attributes: Mapping[str, Any]) -> SpanData:
        """Return a span that has not ended."""
        return self.add(SpanData(name=self._text(name), start_ns=start_ns), attributes)

    def add(self, span: SpanData, attributes: Mapping[str, Any]) -> SpanData:
        """Add the attributes that are not None to a span, and return it."""
        for name, value in attributes.items():
            if isinstance(value, list):
                span.attributes[name] = [self._text(item) for item in value]
            elif value is not None:
                span.attributes[name] = self._text(value) if isinstance(value, str) else value
        return span

    def fail(self, span: SpanData, kind: str, message: str) -> None:
        """Give a span an error status."""
        span.attributes["error.type"], span.error = kind, self._text(message)

    def episode(self, options: Mapping[str, Any], start_ns: int) -> SpanData:
        """Return the span of a planner's run, given its recorded options."""
        planner = str(options.get("planner"))
        attributes = {"gen_ai.operation.name": "invoke_agent", "gen_ai.agent.name": planner}
        return self.new(f"invoke_agent {planner}", start_ns, attributes | model_attributes(options))

    def add_result(self, span: SpanData, result: Result) -> None:
        """Add to an episode's span how it ended."""
        stats, folder = result.planner, result.folder
        if stats and stats.model:
            self.add(span, usage_attributes(stats.tokens) | {"gen_ai.response.model": stats.model})
        fields = {"robot", "suite", "task", "seed", "instruction", "steps", "steps_to_success"}
        fields |= {"environment_success", "termination_reason", "finish_status"}
        own = result.model_dump(include=fields) | {
            "marks": result.marks,
            "conditions": result.conditions,
            "turns": stats and stats.turns,
            "cost_usd": stats and stats.cost,
            "output_dir": folder and str(folder),
        }
        self.add(span, {f"rpent.{name}": value for name, value in own.items()})
        if result.termination_reason == "error" or result.provider_fault:
            self.fail(span, result.error_kind or "error", result.planner_error or "")

    def call(self, tool: str, start_ns: int, call_id: str | None = None) -> SpanData:
        """Return the span of a call. `call_id` is the model's own id for it."""
        attributes = {
            "gen_ai.operation.name": "execute_tool",
            "gen_ai.tool.name": tool,
            "gen_ai.tool.call.id": call_id,
        }
        return self.new(f"execute_tool {tool}", start_ns, attributes)

    def add_call(self, span: SpanData, call: CallRecord) -> None:
        """Add to a call's span how it ended."""
        ok = call.result.data.get("ok")
        attributes = {
            "rpent.call.id": call.id,
            "rpent.call.author": call.author,
            "rpent.call.ok": ok if isinstance(ok, bool) else None,
            "rpent.steps": call.steps,
        }
        self.add(span, attributes)
        if call.result.error:
            self.fail(span, "rejected" if call.rejected else "tool_error", call.result.error)

    def _text(self, text: str) -> str:
        return printable(redaction.redact(text, self._secrets)[:_MAX_CHARS])


def model_attributes(options: Mapping[str, Any]) -> Attributes:
    """Return the provider and the model that a run's recorded options ask for."""
    model, provider = options.get("model"), _PLANNERS.get(str(options.get("planner")))
    prefix, colon, name = str(model).partition(":")
    if colon and prefix in _PREFIXES:
        model, provider = name, _PREFIXES[prefix]
    return {"gen_ai.provider.name": provider, "gen_ai.request.model": model}


def usage_attributes(tokens: Tokens) -> Attributes:
    """Return token counts under the conventions' names."""
    return {
        "gen_ai.usage.input_tokens": tokens.input,
        "gen_ai.usage.output_tokens": tokens.output,
        "gen_ai.usage.cache_read.input_tokens": tokens.cache_read,
        "gen_ai.usage.cache_creation.input_tokens": tokens.cache_write,
    }
