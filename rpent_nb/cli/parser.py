"""The command-line grammar, for the terminal and for `%rpent` alike."""

import argparse
import itertools
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, NoReturn, get_args

from rpent_nb.cli import commands
from rpent_nb.config.options import CATALOG, CHECKED_OPTIONS, ENDPOINTS, TERMINAL_ONLY, Options
from rpent_nb.env.interface import Quality
from rpent_nb.errors import UsageError, unknown_name_message
from rpent_nb.session.code_mode_commands import PLAY
from rpent_nb.session.flash_plans import MEMORY_DIR
from rpent_nb.sweeps import settings as sweeps

Command = Callable[..., Any]


class _Parser(argparse.ArgumentParser):
    def __init__(self, **settings: Any) -> None:
        super().__init__(allow_abbrev=False, argument_default=argparse.SUPPRESS, **settings)

    def error(self, message: str) -> NoReturn:
        raise UsageError(f"{message[0].upper()}{message[1:]}. See {self.prog} --help.")


def flags_of(name: str) -> list[str]:
    """The spellings of an option on the command line."""
    return [f"--{word.replace('_', '-')}" for word in (name, *Options.flag(name).aliases)]


def default_of(name: str) -> str:
    """An option's default in words, or nothing if it has none to speak of."""
    default, variable = CATALOG[name].default, Options.flag(name).variable
    if default is None or default is False or default in ([], (), {}):
        return f"${variable}" if variable else ""
    return f"${variable}, else {default}" if variable else str(default)


def add_options(
    parser: argparse.ArgumentParser, names: Iterable[str], defaults: Mapping[str, str] | None = None
) -> None:
    """Give a command these fields of `Options` as flags. Its help names any other `defaults`."""
    for name in names:
        field, default = CATALOG[name].field, (defaults or {}).get(name) or default_of(name)
        text = f"{field.description or ''}{f' Default: {default}.' if default else ''}"
        spellings = Options.flag(name).spellings
        flags = (flag for flag in flags_of(name) if flag[2:] not in spellings)
        parser.add_argument(*flags, action=_action_of(name), help=text.replace("%", "%%"))
        for alias in spellings:
            parser.add_argument(f"--{alias}", help=spellings_of(name, alias))


def _action_of(name: str) -> Any:
    spec = CATALOG[name]
    if spec.field.annotation is bool:
        return argparse.BooleanOptionalAction if spec.default else "store_true"
    return "append" if spec.default in ([], ()) else "store"


def discover_flags(argv: Sequence[str]) -> None:
    """Load the plug-ins whose flags a command line needs. Call it before building the grammar.

    Raises:
        UsageError: If the line has an unknown flag, and its robot or planner can't be loaded.
    """
    words = ["--help" if word == "-h" else word for word in argv]
    keywords = {}
    for word, following in itertools.pairwise([*words, ""]):
        if word == "--":
            break
        if word.startswith("--"):
            flag, equals, value = word[2:].partition("=")
            keywords[flag.replace("-", "_")] = value if equals else following
    CATALOG.discover(keywords)


def spellings_of(name: str, alias: str) -> str:
    """What an alias with values of its own stands for."""
    words = Options.flag(name).spellings[alias].items()
    meanings = ", ".join(f"`{a}`" + f" (`{b}`)" * (a != b) for a, b in words)
    return f"`{flags_of(name)[0]}` by another name: {meanings}."


class Grammar:
    """The commands of `rpent`, to which a notebook adds its own.

    Attributes:
        commands: The parser of each, by name.
    """

    def __init__(self, prog: str = "rpent") -> None:
        self._parser = _Parser(
            prog=prog,
            description="Let a planner solve a robot task. With flags and no command, `run` is "
            "meant.",
            epilog=f"Try: {prog} --planner flash --suite libero_object_swap --task 2",
        )
        self._choices = self._parser.add_subparsers(title="commands", metavar="COMMAND")
        self.commands: Mapping[str, argparse.ArgumentParser] = self._choices.choices

    def add(self, name: str, command: Command, under: Any = None) -> argparse.ArgumentParser:
        """Add a command, whose docstring is its help."""
        text = command.__doc__
        leaf = (under or self._choices).add_parser(name, help=text, description=text)
        leaf.set_defaults(command=command, parser=leaf)
        return leaf

    def add_group(self, name: str, text: str) -> Any:
        """Add a word that other commands go `under`."""
        return self._choices.add_parser(name, help=text).add_subparsers(required=True)

    def parse(self, argv: Sequence[str]) -> tuple[Command, dict[str, Any]]:
        """The command that a line asks for, and its keywords. Raises `UsageError`."""
        words = list(argv) or ["--help"]
        if words[0] in ("-h", "--help"):
            self._parser.print_help()
            print()
            words = ["run", "--help"]
        elif words[0].startswith("-"):
            words.insert(0, "run")
        elif words[0] not in self.commands:
            raise UsageError(unknown_name_message("command", words[0], self.commands))
        namespace, extra = self._parser.parse_known_args(words)
        arguments = vars(namespace)
        leaf = arguments.pop("parser")
        if extra:
            # Only the first word is quoted: what follows a misspelt flag may be a key.
            raise UsageError(
                unknown_name_message("flag", extra[0].partition("=")[0], flags_in(leaf))
            )
        return arguments.pop("command"), arguments


def flags_in(parser: argparse.ArgumentParser) -> dict[str, argparse.Action]:
    """A command's long flags."""
    return {flag: a for flag, a in parser._option_string_actions.items() if flag.startswith("--")}


def add_common_commands(grammar: Grammar) -> None:
    """Add the commands that are the same in a terminal and in a notebook."""
    add = grammar.add

    def add_for_run(name: str, command: Command, under: Any = None) -> argparse.ArgumentParser:
        leaf = add(name, command, under)
        leaf.add_argument("directory", type=Path, help="A run directory.")
        return leaf

    asked = (name for name in CATALOG if name not in (*TERMINAL_ONLY, "policy"))
    add_options(add("generate", commands.generate), asked, PLAY | {"policy_mode": "generate"})
    _add_sweep_options(add("sweep", commands.sweep))
    report = add("report", commands.report)
    report.add_argument("directory", type=Path, help="A sweep's directory.")
    report.add_argument("--out", dest="path", type=Path, help="Default: report.html in the sweep.")
    check = add("check", commands.check)
    add_options(check, CHECKED_OPTIONS)
    check.add_argument(
        "--timeout-s", type=float, help="Default: 30 for api, and 90 for claude_code and codex."
    )
    check.add_argument("--json", dest="as_json", action="store_true", help="Print it as JSON.")
    add_options(add("prompts", commands.prompts), _served(*TERMINAL_ONLY))
    tasks = add("tasks", commands.tasks)
    add_options(tasks, ("robot", "suite", "bddl"))
    tasks.add_argument("suite", nargs="?", help="The same as --suite.")
    tools = add("tools", commands.tools)
    add_options(tools, ("robot", "tools", "disabled_tools", "perception", "policy_mode"))
    add_options(tools, ("vla", *ENDPOINTS))
    of_robots = (n for n, spec in CATALOG.items() if spec.group and spec.info.scope != "planner")
    add_options(tools, of_robots)
    tools.add_argument("--json", dest="as_json", action="store_true", help="Print the schemas.")
    add_options(add("doctor", commands.doctor), ("robot",))
    add_for_run("verify", commands.verify)
    video = add_for_run("video", commands.video)
    video.add_argument("--out", dest="path", type=Path, help="Default: episode.mp4 in the run.")
    video.add_argument("--size", type=int, help="Pixels for each camera. Default: the run's.")
    video.add_argument("--quality", choices=get_args(Quality), help="Default: fast.")
    export = add_for_run("export", commands.export)
    export.add_argument("path", type=Path, help="A new .py or .ipynb file.")
    export.add_argument("--branch", help="Default: the current one.")

    flash = grammar.add_group("flash", "Work with the flash planner's plans.")
    record = add_for_run("record", commands.record, flash)
    record.add_argument("--author", default=None, help="Who chose the calls, for the plan to say.")
    convert = add("import", commands.import_plans, flash)
    convert.add_argument(
        "sources",
        nargs="+",
        type=Path,
        metavar="SOURCE",
        help="A *_plan.json, or a folder of them.",
    )
    for leaf in (record, convert):
        where = "Where plans go. Default: %(default)s."
        leaf.add_argument("--memory-dir", type=Path, default=MEMORY_DIR, help=where)
        leaf.add_argument("--force", action="store_true", default=False, help="Replace a plan.")


def sweep_flags_of(name: str) -> list[str]:
    """The spellings of a sweep's own option."""
    words = [*(alias for alias, meant in sweeps.ALIASES.items() if meant == name), name]
    return [f"--{word.replace('_', '-')}" for word in words]


def _add_sweep_options(parser: argparse.ArgumentParser) -> None:
    for name, field in sweeps.Settings.model_fields.items():
        default = f" Default: {field.default}." * bool(field.default)
        action = "append" if name in sweeps.ALIASES.values() else "store"
        parser.add_argument(
            *sweep_flags_of(name),
            dest=name,
            action="store_true" if field.annotation is bool else action,
            help=f"{field.description}{default}",
        )
    add_options(parser, sweeps.RUN_OPTIONS, sweeps.DEFAULTS)


def _served(*without: str) -> list[str]:
    """The options of an episode whose planner is somebody else's."""
    shared = [name for name in CATALOG if Options.flag(name).scope != "planner"]
    return [name for name in (*shared, "max_turns") if name not in ("planner", *without)]


def parse(argv: Sequence[str]) -> tuple[Command, dict[str, Any]]:
    """The command that a terminal's line asks for, and its keywords. Raises `UsageError`."""
    discover_flags(argv)
    grammar = Grammar()
    add_options(grammar.add("run", commands.run), CATALOG)
    add_options(grammar.add("play", commands.play), CATALOG, PLAY)
    lab = grammar.add("lab", commands.lab)
    lab.add_argument("folder", nargs="?", type=Path, default=Path(), help="Default: this one.")
    lab.add_argument("--port", type=int, help="Default: 8888, or the next that is free.")
    lab.add_argument("--no-browser", action="store_true", help="Only print the address.")
    add_options(grammar.add("mcp", commands.mcp), _served("interactive"))
    add_common_commands(grammar)
    return grammar.parse(argv)
