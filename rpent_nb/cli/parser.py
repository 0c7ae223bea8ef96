"""The command-line grammar, for the terminal and for `%rpent` alike."""

import argparse
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any, NoReturn, get_args

from rpent_nb.cli import commands
from rpent_nb.errors import UsageError, unknown
from rpent_nb.options import Options
from rpent_nb.robot import Quality

Command = Callable[..., int]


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
    default, variable = Options.model_fields[name].default, Options.flag(name).variable
    if default is None or default is False:
        return f"${variable}" if variable else ""
    return f"${variable}, else {default}" if variable else str(default)


def _add_options(parser: argparse.ArgumentParser, names: Iterable[str]) -> None:
    for name in names:
        field, default = Options.model_fields[name], default_of(name)
        text = f"{field.description}{f' Default: {default}.' if default else ''}"
        action = "store_true" if field.annotation is bool else "store"
        parser.add_argument(*flags_of(name), action=action, help=text.replace("%", "%%"))


def _build() -> tuple[_Parser, dict[str, argparse.ArgumentParser]]:
    parser = _Parser(
        prog="rpent",
        description="Let a planner solve a robot task. With flags and no command, `run` is meant.",
        epilog="Try: rpent --planner flash --perception sim --suite libero_object_swap --task 2",
    )
    choices = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    leaves: dict[str, argparse.ArgumentParser] = {}

    def add(name: str, command: Command, under: Any = choices) -> argparse.ArgumentParser:
        leaves[name] = under.add_parser(name, help=command.__doc__, description=command.__doc__)
        leaves[name].set_defaults(command=command, parser=leaves[name])
        return leaves[name]

    def add_for_run(name: str, command: Command, under: Any = choices) -> argparse.ArgumentParser:
        add(name, command, under).add_argument("directory", type=Path, help="A run directory.")
        return leaves[name]

    _add_options(add("run", commands.run), Options.model_fields)
    shared = [name for name in Options.model_fields if Options.flag(name).scope != "planner"]
    served = [name for name in (*shared, "max_turns") if name not in ("planner", "interactive")]
    _add_options(add("mcp", commands.mcp), served)
    check = add("check", commands.check)
    _add_options(check, ("planner", "model", "base_url", "api_key", "api_key_env"))
    check.add_argument(
        "--timeout-s", type=float, help="Default: 30 for api, and 90 for claude_code and codex."
    )
    check.add_argument("--json", dest="as_json", action="store_true", help="Print it as JSON.")
    _add_options(add("prompts", commands.prompts), served)
    tasks = add("tasks", commands.tasks)
    _add_options(tasks, ("robot", "suite"))
    tasks.add_argument("suite", nargs="?", help="The same as --suite.")
    tools = add("tools", commands.tools)
    _add_options(tools, ("robot", "perception"))
    tools.add_argument("--json", dest="as_json", action="store_true", help="Print the schemas.")
    _add_options(add("doctor", commands.doctor), ("robot",))
    add_for_run("verify", commands.verify)
    video = add_for_run("video", commands.video)
    video.add_argument("--out", dest="path", type=Path, help="Default: episode.mp4 in the run.")
    video.add_argument("--size", type=int, help="Pixels for each camera. Default: the run's.")
    video.add_argument("--quality", choices=get_args(Quality), help="Default: fast.")
    export = add_for_run("export", commands.export)
    export.add_argument("path", type=Path, help="A new .py or .ipynb file.")
    export.add_argument("--branch", help="Default: the current one.")

    flash = choices.add_parser("flash", help="Work with the flash planner's plans.")
    record = add_for_run("record", commands.record, flash.add_subparsers(required=True))
    record.add_argument(
        "--memory-dir", type=Path, default="memory", help="Where plans go. Default: %(default)s."
    )
    record.add_argument("--author", default=None, help="Who chose the calls, for the plan to say.")
    record.add_argument("--force", action="store_true", default=False, help="Replace a plan.")
    return parser, dict(choices.choices)


def parse(argv: Sequence[str]) -> tuple[Command, dict[str, Any]]:
    """The command that a line asks for, and its keywords. Raises `UsageError`."""
    parser, known = _build()
    words = list(argv) or ["--help"]
    if words[0] in ("-h", "--help"):
        parser.print_help()
        print()
        words = ["run", "--help"]
    elif words[0].startswith("-"):
        words.insert(0, "run")
    elif words[0] not in known:
        raise UsageError(unknown("command", words[0], known))
    namespace, extra = parser.parse_known_args(words)
    arguments = vars(namespace)
    leaf = arguments.pop("parser")
    if extra:
        # Only the first word is quoted: what follows a misspelt flag may be a key.
        flags = [flag for flag in leaf._option_string_actions if flag.startswith("--")]
        raise UsageError(unknown("flag", extra[0].partition("=")[0], flags))
    return arguments.pop("command"), arguments
