"""Reword an error for a page, whose reader has fields and Python keywords but no command line."""

import re

from rpent_nb.config.option_catalog import REGISTRIES, OptionSpec
from rpent_nb.config.options import CATALOG

FIELD_LABELS = {
    "planner": "Planner",
    "model": "Model",
    "perception": "Perception",
    "policy_mode": "Mode",
    "suite": "Suite",
    "task": "Task",
    "seed": "Seed",
}
"""The label of each option that has a field in the panel."""

# The rest of the message, after one of these, is somebody else's: see `format_error`,
# `PlannerError.from_status`, and the planners that quote a provider or a process.
_QUOTATION = (
    r"(?:^(?:\w+Error|\w*Exception)|answered HTTP \d+|reported an error|It says|Its last output"
    r"|Claude Code failed): .*"
)
_QUOTED_VALUE = r"""(?<!\w)(?:'[^']*'(?!\w)|"[^"]*"|`[^`]*`)"""
_COMMAND = r"\b(?:rpent|pip) [a-z].*?(?=[.,](?:\s|$)|$)"
_FLAG = r"(?<![^\s(])--(?P<flag>[a-z][a-z0-9-]*)(?![\w=/])"
_NEXT_WORD = r"(?=(?: (?P<word>[^\s-]\S*?)(?=[.,:;)]*(?:\s|$)))?)"
_PARTS = re.compile(f"{_QUOTATION}|{_QUOTED_VALUE}|{_COMMAND}|{_FLAG}{_NEXT_WORD}", re.DOTALL)
_LOOKS_LIKE_A_VALUE = re.compile(r"[\d:/]")


def without_flags(text: str) -> str:
    """Return a message with our flags as the panel's fields or as keywords. See `for_page`."""
    pieces, position = [], 0
    for match in _PARTS.finditer(text):
        name = match["flag"] and CATALOG.main_name(match["flag"].replace("-", "_"))
        if not name or match.start() < position:
            continue
        spec, word = CATALOG[name], match["word"]
        value = word if word and _is_value(spec, word) else None
        pieces += [text[position : match.start()], _spell(spec, value)]
        position = match.end("word") if value else match.end()
    return "".join([*pieces, text[position:]])


def _is_value(spec: OptionSpec, word: str) -> bool:
    """Return whether the word after a flag is its value, and not the rest of the sentence."""
    plugins = [registry.names for kind, registry in REGISTRIES.items() if kind == spec.name]
    if choices := [*spec.choices, *(name for names in plugins for name in names)]:
        return word in choices
    return bool(_LOOKS_LIKE_A_VALUE.search(word))


def _spell(spec: OptionSpec, value: str | None) -> str:
    if label := FIELD_LABELS.get(spec.name):
        return f'{label} "{value}"' if value else f"the {label} field"
    if spec.field.annotation is bool:
        return f"{spec.name}=True"
    if value is None:
        return f"{spec.name}=…"
    return f"{spec.name}={value}" if value.isdigit() else f'{spec.name}="{value}"'
