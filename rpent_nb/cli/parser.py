"""The command-line grammar, for the terminal and for `%rpent` alike."""

import argparse
import itertools
import re
import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, NoReturn, get_args

from pydantic.fields import FieldInfo

from rpent_nb._util.versions import version
from rpent_nb.cli import (
    cache,
    commands,
    flash,
    flywheel,
    help_page,
    memory,
    pyrua,
    serve,
    setup,
    target50,
)
from rpent_nb.config import ignored_options
from rpent_nb.config.option_catalog import plugin_name
from rpent_nb.config.options import CATALOG, CHECKED_OPTIONS, ENDPOINTS, TERMINAL_ONLY, Options
from rpent_nb.config.spelling import DASHES, INVISIBLE, as_flag, typed_path
from rpent_nb.config.types import Quality
from rpent_nb.errors import UsageError, short_repr, unknown_name_message, unknown_option_message
from rpent_nb.export.training_set import ExportSettings
from rpent_nb.session.code_mode_commands import PLAY
from rpent_nb.session.flash_plans import MEMORY_DIR
from rpent_nb.session.output_location import RUNS
from rpent_nb.sweeps.rollouts.settings import (
    FORK_OPTIONS,
    SWEEP_SETTINGS,
    RolloutSettings,
    is_inherited,
)
from rpent_nb.sweeps.settings import ALIASES, DEFAULTS, RUN_OPTIONS, Settings

Command = Callable[..., Any]

# A long flag, perhaps as a web page shows it: with other dashes, or a no-break space after it.
_LONG_FLAG = re.compile(
    rf"[{INVISIBLE}]*(?:--|-?[{DASHES}][-{DASHES}]?)(?P<name>[A-Za-z][\w{DASHES}-]*)"
    r"(?:(?:=|[^\S\t\n ]+)(?P<value>.*))?",
    re.DOTALL,
)


class _PrintVersion(argparse.Action):
    """Print the version and exit. Unlike argparse's action, it looks the version up only then."""

    def __call__(self, parser: Any, namespace: Any, values: Any, flag: str | None = None) -> None:
        print(f"rpent-nb {version('rpent-nb')}")
        parser.exit()


class _TypeInTerminal(argparse.Action):
    """RPent's `--tui`, which is its later name for `--interactive`."""

    def __call__(self, parser: Any, namespace: Any, values: Any, flag: str | None = None) -> None:
        namespace.interactive = True
        warnings.warn("--tui acts as -i here: there is no full-screen interface.", stacklevel=1)


class _Parser(argparse.ArgumentParser):
    """A parser that raises `UsageError` instead of exiting, and omits flags that were not given."""

    def __init__(self, **settings: Any) -> None:
        super().__init__(allow_abbrev=False, argument_default=argparse.SUPPRESS, **settings)
        self.add_argument("--version", action=_PrintVersion, nargs=0, help="show the version")

    def error(self, message: str) -> NoReturn:
        raise UsageError(f"{message[0].upper()}{message[1:]}. See {self.prog} --help.")


class _AppendJoined(argparse.Action):
    """Append the words after a flag as one text, so that `0 1 2` means the same as `"0 1 2"`."""

    def __call__(self, parser: Any, namespace: Any, values: Any, flag: str | None = None) -> None:
        setattr(namespace, self.dest, [*getattr(namespace, self.dest, []), " ".join(values)])


def flags_of(name: str) -> list[str]:
    """Return an option's command-line flags: its main name first, and then its aliases."""
    return [as_flag(word) for word in (name, *Options.flag(name).aliases)]


def plain_flags_of(name: str) -> list[str]:
    """Return the flags that take an option's own values, with its short flag if it has one."""
    info = Options.flag(name)
    flags = [as_flag(w) for w in (name, *info.aliases) if w not in (*info.spellings, info.negation)]
    return [*flags, f"-{info.letter}"] if info.letter else flags


def default_of(name: str) -> str:
    """Describe an option's default for the help text. Return "" if it is unset, off or empty."""
    default, variable = CATALOG[name].default, Options.flag(name).variable
    if default is None or default is False or default in ([], (), {}):
        return f"${variable}" if variable else ""
    return f"${variable}, else {default}" if variable else str(default)


def add_options(
    parser: argparse.ArgumentParser, names: Iterable[str], defaults: Mapping[str, str] | None = None
) -> None:
    """Add options to a command as flags.

    Args:
        parser: The command's parser.
        names: The options' main names.
        defaults: Defaults to show in the help in place of the usual ones. The command applies them.
    """
    for name, (section, alias_section) in help_page.sections(parser, names).items():
        text = CATALOG[name].field.description or ""
        if default := (defaults or {}).get(name) or default_of(name):
            text += f" Default: {default}."
        section.add_argument(
            *plain_flags_of(name), help=text.replace("%", "%%"), **_action_of(name)
        )
        for alias in Options.flag(name).spellings:
            alias_section.add_argument(as_flag(alias), help=spellings_of(name, alias))


def _take_ignored(parser: argparse.ArgumentParser, argv: Sequence[str]) -> list[str]:
    """Let a command that has a robot or a planner take a line's flags that have no meaning here.

    Returns:
        Their names. The help does not list them.
    """
    known = parser._option_string_actions
    if known.keys().isdisjoint(("--robot", "--planner")):
        return []
    names = [n for n in _keywords_in(argv) if CATALOG.is_ignored(n) and as_flag(n) not in known]
    for name in names:
        parser.add_argument(as_flag(name), nargs="?", help=argparse.SUPPRESS)
    return names


def _action_of(name: str) -> dict[str, Any]:
    """Return argparse's keywords for how many values an option's flag takes."""
    spec = CATALOG[name]
    if spec.field.annotation is bool:
        return {"action": argparse.BooleanOptionalAction if spec.default else "store_true"}
    takes_several = spec.default in ([], ()) or name == "perturb"
    action = {"action": "extend", "nargs": "+"} if takes_several else {}
    return action | {"metavar": help_page.placeholder_of(name)}


def _plain_name(flag: re.Match[str]) -> str:
    """Return the name in a match of `_LONG_FLAG`, in lower case and with plain hyphens."""
    return re.sub(f"[_{DASHES}]", "-", flag["name"].lower())


def discover_flags(argv: Sequence[str]) -> None:
    """Load the plug-ins whose flags a command line needs. Call it before building the grammar.

    Raises:
        UsageError: If the line has an unknown flag, and its robot or planner can't be loaded.
    """
    CATALOG.discover(_keywords_in(argv))


def _keywords_in(argv: Sequence[str]) -> dict[str, str]:
    """Return each long flag of a command line as a keyword, with the word that follows it."""
    words = ["--help" if word == "-h" else word for word in argv]
    keywords = {}
    for word, following in itertools.pairwise([*words, ""]):
        if word == "--":
            break
        if flag := _LONG_FLAG.fullmatch(word):
            keyword = _plain_name(flag).replace("-", "_")
            keywords[keyword] = following if flag["value"] is None else flag["value"]
    return keywords


def spellings_of(name: str, alias: str) -> str:
    """Return the help text for an alias that has values of its own, such as `--arm`."""
    meanings = ", ".join(
        f"`{spelling}`" if spelling == value else f"`{spelling}` (`{value}`)"
        for spelling, value in Options.flag(name).spellings[alias].items()
    )
    return f"`{flags_of(name)[0]}` by another name: {meanings}."


class Grammar:
    """A set of commands and their flags, for `rpent` or for a notebook magic.

    Args:
        prog: The program's name in help and error messages.

    Attributes:
        commands: Each command's parser, by the command's name.
    """

    def __init__(self, prog: str = "rpent") -> None:
        self._parser = _Parser(
            prog=prog,
            description="Let a planner solve a robot task. With flags and no command, `run` is "
            "meant.",
            epilog=f"Try: {prog} --planner flash --suite libero_object_swap --task 2",
        )
        self._subparsers = self._parser.add_subparsers(title="Commands", metavar="COMMAND")
        self._leaves: list[argparse.ArgumentParser] = []  # The parsers of subcommands too.
        self.commands: Mapping[str, argparse.ArgumentParser] = self._subparsers.choices

    def add(self, name: str, command: Command, under: Any = None) -> argparse.ArgumentParser:
        """Add a command, and return its parser.

        Args:
            name: The command's name.
            command: The function to call. Its docstring is the help text.
            under: A group from `add_group`, to make this a subcommand.
        """
        text = command.__doc__
        subparser = (under or self._subparsers).add_parser(name, help=text, description=text)
        subparser.set_defaults(command=command, parser=subparser)
        self._leaves.append(subparser)
        return subparser

    def add_group(self, name: str, text: str) -> Any:
        """Add a group of subcommands, such as `flash`, and return it for `add(under=...)`."""
        return self._subparsers.add_parser(name, help=text).add_subparsers(required=True)

    def parse(self, argv: Sequence[str]) -> tuple[Command, dict[str, Any]]:
        """Return the command function that the arguments choose, and the keywords to call it with.

        Raises:
            UsageError: If the command or a flag is unknown, or an argument is malformed.
            SystemExit: After printing the help for `--help`.
        """
        ignored_by = {parser: _take_ignored(parser, argv) for parser in self._leaves}
        words = self._with_plain_flags(argv) or ["--help"]
        if words[0] in ("-h", "--help") and "run" in self.commands:
            print(help_page.overview(self._parser, self.commands["run"]), end="")
            self._parser.exit()
        if words[0].startswith("-"):
            words.insert(0, "run")
        elif words[0] not in self.commands:
            raise UsageError(unknown_name_message("command", words[0], self.commands))
        namespace, extra = self._parser.parse_known_args(words)
        arguments = vars(namespace)
        subparser = arguments.pop("parser")
        if extra and not extra[0].startswith(("-", *DASHES)):
            raise UsageError(
                f"{short_repr(extra[0])} is not expected here. Put quotes around a value with "
                f"spaces. See {subparser.prog} --help."
            )
        if extra:
            if "robot" in arguments:  # The flag may be that of a robot which is not installed.
                CATALOG.load("robot", plugin_name("robot", arguments["robot"]))
            # Only the first word is quoted: what follows a misspelt flag may be a key.
            flag = extra[0].partition("=")[0]
            raise UsageError(unknown_option_message(flag, flags_in(subparser), subparser.prog))
        ignored = [name for name in ignored_by[subparser] if name in arguments]
        runs_planner = {"--planner", "--vla-endpoint", "--max-turns"} <= flags_in(subparser).keys()
        unused = ignored_options.unused_checkpoints(arguments) if runs_planner else []
        ignored_options.announce(ignored, unused)
        return arguments.pop("command"), {k: v for k, v in arguments.items() if k not in ignored}

    def _with_plain_flags(self, argv: Sequence[str]) -> list[str]:
        """Respell known flags that have underscores, capitals, or a web page's dashes."""
        known = {flag for parser in self._leaves for flag in parser._option_string_actions}
        words = list(argv)
        for index, word in enumerate(itertools.takewhile(lambda word: word != "--", argv)):
            typed = _LONG_FLAG.fullmatch(word)
            if typed and (flag := f"--{_plain_name(typed)}") in known:
                words[index] = flag if typed["value"] is None else f"{flag}={typed['value']}"
        return words


def flags_in(parser: argparse.ArgumentParser) -> dict[str, argparse.Action]:
    """Return the long flags that a command's help lists, each with its argparse action."""
    return {
        flag: action
        for flag, action in parser._option_string_actions.items()
        if flag.startswith("--") and action.help != argparse.SUPPRESS
    }


def add_common_commands(grammar: Grammar) -> None:
    """Add the commands that are the same in a terminal and in a notebook."""
    add = grammar.add

    def add_for_run(name: str, command: Command, under: Any = None) -> argparse.ArgumentParser:
        subparser = add(name, command, under)
        subparser.add_argument("directory", type=typed_path, help="A run directory.")
        return subparser

    generate_options = (name for name in CATALOG if name not in (*TERMINAL_ONLY, "policy"))
    add_options(
        add("generate", commands.generate), generate_options, PLAY | {"policy_mode": "generate"}
    )
    sweep = add("sweep", commands.sweep)
    _add_settings(sweep, Settings.model_fields)
    add_options(sweep, RUN_OPTIONS, DEFAULTS)
    rollouts = add_for_run("rollouts", commands.rollouts)
    _add_settings(rollouts, RolloutSettings.model_fields)
    _add_settings(rollouts, {name: Settings.model_fields[name] for name in SWEEP_SETTINGS})
    saved_defaults = {name: "the saved run's" for name in FORK_OPTIONS if is_inherited(name)}
    add_options(rollouts, FORK_OPTIONS, saved_defaults | DEFAULTS)
    diagnose = add("diagnose", commands.diagnose)
    diagnose.add_argument("directory", type=typed_path, help="A run's directory, or a sweep's.")
    diagnose.add_argument("--branch", help="For a run. Default: the current one.")
    report = add("report", commands.report)
    report.add_argument("directory", type=typed_path, help="A sweep's directory.")
    report.add_argument(
        "--out", dest="path", help="A file, or a folder/. Default: report.html in the sweep."
    )
    _add_runs_arguments(add("runs", commands.runs))
    check = add("check", commands.check)
    add_options(check, CHECKED_OPTIONS)
    check.add_argument(
        "--timeout-s", type=float, help="Default: 30 for api, and 90 for claude_code and codex."
    )
    check.add_argument("--json", dest="as_json", action="store_true", help="Print it as JSON.")
    add_options(add("prompts", commands.prompts), _options_without_planner(*TERMINAL_ONLY))
    tasks = add("tasks", commands.tasks)
    add_options(tasks, ("robot", "suite", "bddl"))
    tasks.add_argument("suite", nargs="?", help="The same as --suite.")
    tools = add("tools", commands.tools)
    add_options(tools, ("robot", "suite", "tools", "toolset", "disabled_tools", "perception"))
    add_options(tools, ("policy_mode", "vla", "no_am", *ENDPOINTS))
    robot_options = [
        n for n, spec in CATALOG.items() if spec.group and spec.info.scope != "planner"
    ]
    add_options(tools, robot_options)
    tools.add_argument("--json", dest="as_json", action="store_true", help="Print the schemas.")
    add_options(add("doctor", commands.doctor), ("robot",))
    warm = cache.add_commands(grammar)
    _add_settings(warm, {name: Settings.model_fields[name] for name in cache.WARM_SETTINGS})
    add_options(warm, ("robot", "robot_model", "bddl", *robot_options))
    add_for_run("verify", commands.verify)
    video = add_for_run("video", commands.video)
    video.add_argument(
        "--out",
        dest="path",
        type=typed_path,
        help="Default: episode.mp4 in the run, or in runs/ for an episode of a sweep.",
    )
    video.add_argument("--size", type=int, help="Pixels for each camera. Default: the run's.")
    video.add_argument(
        "--quality", type=str.lower, choices=get_args(Quality), help="Default: fast."
    )
    export = add("export", commands.export)
    export.add_argument(
        "directory",
        type=typed_path,
        metavar="SOURCE",
        help="A run. For a training set, also a sweep, rollouts, or a folder of any of them.",
    )
    export.add_argument(
        "path",
        type=typed_path,
        metavar="OUT",
        help="A new folder for lerobot, .jsonl file for chat, or .py or .ipynb file for a script.",
    )
    _add_settings(export, ExportSettings.model_fields)
    for subparser, settings in flywheel.add_commands(grammar):
        _add_settings(subparser, {name: ExportSettings.model_fields[name] for name in settings})

    memory.add_commands(grammar)
    pyrua.add_commands(grammar)
    target50.add_command(grammar)

    plans = grammar.add_group("flash", "Work with the flash planner's plans.")
    record = add_for_run("record", flash.record, plans)
    record.add_argument("--author", default=None, help="Who chose the calls, for the plan to say.")
    convert = add("import", flash.import_plans, plans)
    convert.add_argument(
        "sources",
        nargs="+",
        type=typed_path,
        metavar="SOURCE",
        help="A *_plan.json, a recipe (.jsonl), or a folder of them.",
    )
    for subparser in (record, convert):
        help_text = "Where plans go. Default: %(default)s."
        subparser.add_argument("--memory-dir", type=typed_path, default=MEMORY_DIR, help=help_text)
    generate = add("generate", flash.generate, plans)
    for flag, help_text in (
        ("--audit", "The episode's audit, which must say that it was solved."),
        ("--recipe", "The episode's calls."),
        ("--destination", "The folder flash/ of a memory."),
    ):
        generate.add_argument(flag, type=typed_path, required=True, metavar="PATH", help=help_text)
    generate.add_argument("--segments", type=typed_path, help=argparse.SUPPRESS)
    for subparser in (record, convert, generate):
        subparser.add_argument(
            "--force", action="store_true", default=False, help="Replace a plan."
        )


def _add_runs_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("folder", nargs="?", type=typed_path, default=Path(RUNS), help=f"Default: {RUNS}.")
    add("--search", action="extend", nargs="+", metavar="WORD", help="Only those with every word.")
    add(
        "--limit",
        type=int,
        help="Only this many of the newest. By default, a screenful is printed.",
    )
    add("--open", dest="entry", help="Show one entry, by its number in the list or its name.")
    add("--diagnose", action="store_true", help="Work out the missing causes. It loads scenes.")
    add("--csv", type=typed_path, metavar="FILE", help="Also write the list to this file.")


def sweep_flags_of(name: str) -> list[str]:
    """Return the command-line flags of a sweep setting: any alias first, and then its name."""
    words = [*(alias for alias, target in ALIASES.items() if target == name), name]
    return [as_flag(word) for word in words]


def _add_settings(parser: argparse.ArgumentParser, fields: Mapping[str, FieldInfo]) -> None:
    """Add settings of a sweep, of rollouts or of an export to a command as flags."""
    for name, field in fields.items():
        default = f" Default: {field.default}." if field.default and not field.is_required() else ""
        action: dict[str, Any] = {}
        if name in (*ALIASES.values(), "at", "vary", "include", "exclude"):
            action = {"action": _AppendJoined, "nargs": "+"}
        elif field.annotation is bool:
            action = {"action": "store_true"}
        parser.add_argument(
            *sweep_flags_of(name), dest=name, help=f"{field.description}{default}", **action
        )


def _options_without_planner(*without: str) -> list[str]:
    """Return the options that don't depend on a planner, and `max_turns`, less `without`."""
    shared = [name for name in CATALOG if Options.flag(name).scope != "planner"]
    return [name for name in (*shared, "max_turns") if name not in ("planner", *without)]


def parse(argv: Sequence[str]) -> tuple[Command, dict[str, Any]]:
    """Parse a terminal command line into a command function and the keywords to call it with.

    Raises:
        UsageError: If the command or a flag is unknown, or an argument is malformed.
    """
    discover_flags(argv)
    grammar = Grammar()
    add_options(grammar.add("run", commands.run), CATALOG)
    add_options(grammar.add("play", commands.play), CATALOG, PLAY)
    for name in ("run", "play"):
        grammar.commands[name].add_argument(
            "--tui", "-t", action=_TypeInTerminal, nargs=0, help=argparse.SUPPRESS
        )
    flywheel.add_collection_flags(grammar.commands["run"])
    lab = grammar.add("lab", commands.lab)
    lab.add_argument(
        "folder", nargs="?", type=typed_path, default=Path(), help="Default: this one."
    )
    lab.add_argument("--port", type=int, help="Default: 8888, or the next that is free.")
    lab.add_argument("--no-browser", action="store_true", help="Only print the address.")
    add_options(grammar.add("mcp", commands.mcp), _options_without_planner("interactive"))
    setup.add_commands(grammar)
    serve.add_commands(grammar)
    add_common_commands(grammar)
    command, arguments = grammar.parse(argv)
    is_collected = arguments.keys() & {"collect_flywheel_data", "flywheel_root"}
    return flywheel.collect if is_collected else command, arguments
