"""Markdown for the tools and the options, made from their declarations."""

from collections.abc import Iterable, Mapping
from typing import Any

from pydantic import BaseModel

from rpent_nb.cli.parser import default_of, plain_flags_of, spellings_of, sweep_flags_of
from rpent_nb.config.ignored_options import IGNORED
from rpent_nb.config.options import CATALOG, Options
from rpent_nb.config.spelling import as_flag
from rpent_nb.env.registry import robot_registry
from rpent_nb.episode.tool_table import CODE_TOOLS, listed, tool_table
from rpent_nb.export.training_set import ExportSettings
from rpent_nb.sweeps.rollouts.settings import RolloutSettings
from rpent_nb.sweeps.settings import Settings
from rpent_nb.tools.schema import ToolSchema


def _describe_type(field: Mapping[str, Any]) -> str:
    if "enum" in field:
        return ", ".join(f"`{choice}`" for choice in field["enum"])
    if field.get("type") == "array":
        return f"{field.get('items', {}).get('type', 'value')}s"
    return str(field.get("type", "value"))


def _one_line(description: str | None) -> str:
    """Return a docstring without its line breaks, which would end a table's row."""
    return " ".join((description or "").split())


def tool_reference(schemas: Iterable[ToolSchema]) -> str:
    """Return a Markdown section for each tool, with a table of its arguments."""
    lines = []
    for schema in schemas:
        lines += [f"### {schema.name}", "", schema.description, ""]
        lines += ["| Argument | Takes | Meaning |", "|---|---|---|"]
        for name, field in schema.parameters["properties"].items():
            required = ", required" if name in schema.parameters.get("required", ()) else ""
            lines.append(
                f"| `{name}` | {_describe_type(field)}{required} | {field['description']} |"
            )
        lines.append("")
    return "\n".join(lines).strip()


def option_reference(names: Iterable[str] | None = None) -> str:
    """Return a Markdown table of some options: by default, those that every robot has."""
    lines = ["| Flag | Default | Meaning |", "|---|---|---|"]
    for name in filter(CATALOG.is_always_known, CATALOG) if names is None else names:
        field = CATALOG[name].field
        spellings = Options.flag(name).spellings
        flags = ", ".join(f"`{flag}`" for flag in plain_flags_of(name))
        if negation := Options.flag(name).negation:
            flags += f", `{as_flag(negation)}`"
        lines.append(f"| {flags} | {default_of(name)} | {_one_line(field.description)} |")
        lines += [f"| `{as_flag(alias)}` | | {spellings_of(name, alias)} |" for alias in spellings]
    return "\n".join(lines)


def sweep_reference(settings: type[BaseModel] = Settings) -> str:
    """Return a Markdown table of the options that only a sweep, rollouts or an export has."""
    lines = ["| Flag | Default | Meaning |", "|---|---|---|"]
    for name, field in settings.model_fields.items():
        flags = ", ".join(f"`{flag}`" for flag in sweep_flags_of(name))
        default = "" if field.is_required() else field.default or ""
        lines.append(f"| {flags} | {default} | {_one_line(field.description)} |")
    return "\n".join(lines)


def ignored_reference() -> str:
    """Return a Markdown table of other programs' flags that have no meaning here."""
    lines = ["| Flags | Ignored, because |", "|---|---|"]
    for group in IGNORED:
        flags = ", ".join(f"`{as_flag(name)}`" for name in group.names)
        lines.append(f"| {flags} | {group.reason} |")
    return "\n".join(lines)


def page() -> str:
    """Return the text of docs/reference.md."""
    with_vla = Options.build().model_copy(update={"vla": "any:vla"})
    table = listed(tool_table(robot_registry.make("libero"), with_vla))
    robot_options = (*CATALOG.robot_options("libero"), *CATALOG.robot_options("robocasa"))
    return "\n\n".join(
        [
            "# Options and tools",
            "`make docs` writes this page from the declarations in the source.",
            "## Options of `rpent run`",
            "Each flag is also a keyword of `Session` and `Session.run`: `--max-turns` is "
            "`max_turns`.\nA flag wins over its variable, and an empty variable counts as unset.",
            option_reference(),
            "## Options of some robots",
            "`libero` takes those of [RPent's servers](env-endpoint.md) and the next two. "
            "`--libero-type` is only\n`libero`'s, and `robocasa` takes all the rest.",
            option_reference(dict.fromkeys(spec.name for spec in robot_options)),
            "## Flags that are ignored",
            "RPent's and PyRUA-Lean's command lines may have these. Each is accepted with a "
            "notice, as a\nflag or as a keyword, and is not recorded.",
            ignored_reference(),
            "## Options of `rpent sweep`",
            "A [sweep](sweeps.md) takes these, and those above apart from the terminal's.",
            sweep_reference(),
            "## Options of `rpent rollouts`",
            "[Rollouts](rollouts.md) take these, and a sweep's apart from `--replay` and those "
            "that choose the episode.",
            sweep_reference(RolloutSettings),
            "## Options of `rpent export`",
            "A [training set](training-sets.md) takes these. A script takes only `--branch`.",
            sweep_reference(ExportSettings),
            "## Tools",
            "With `--perception sim`, `segment` and `list_objects` [go by name](perception.md).\n"
            "The `pi0_` tools need a [policy](services.md).\n"
            "`python` and `run_program` are offered only in [code mode](code-mode.md).\n"
            "These are LIBERO's. For another robot's, run `rpent tools --robot NAME`.",
            tool_reference(tool.schema for tool in (table | CODE_TOOLS).values()),
        ]
    )


if __name__ == "__main__":
    print(page())
