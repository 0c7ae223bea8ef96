"""The layout of `--help`: the flags that most people need, and then the rest under headings."""

import argparse
from collections.abc import Iterable

from rpent_nb.config.fields import core
from rpent_nb.config.fields.exploration import ExplorationFields
from rpent_nb.config.fields.flywheel import FlywheelFields
from rpent_nb.config.fields.hub import HubFields
from rpent_nb.config.fields.peers import PeerFields
from rpent_nb.config.fields.pyrua import PyruaFields
from rpent_nb.config.fields.robo import RoboFields
from rpent_nb.config.options import CATALOG

MOST_USED = (
    "robot",
    "suite",
    "task",
    "seed",
    "planner",
    "model",
    "base_url",
    "policy_mode",
    "max_turns",
    "memory_dir",
    "output_dir",
    "dashboard",
)
"""The options that a command's help opens with."""
_EPILOG = (
    "A robot's own flags are shown with it, as in --robot robocasa --help. RPent's and "
    "PyRUA-Lean's flags for servers that are not started here are accepted, with a notice."
)

_Section = argparse._ActionsContainer
_FIRST = "Most used"
_EPISODE = "Episode"
_ROBOT = "This robot"
_PLANNER = "Planner and model"
_ONE_PLANNER = "Particular planners"
_CODE = "Code mode"
_MEMORY = "Memory and exploration"
_TOOLS = "Tools and prompts"
_PERCEPTION = "Images, perception and the VLA"
_DISPLAY = "Watching a run"
_ORDER = (_ROBOT, _EPISODE, _PLANNER, _ONE_PLANNER, _CODE, _MEMORY, _TOOLS, _PERCEPTION, _DISPLAY)
_BY_CLASS: dict[type, str] = {
    core.EpisodeFields: _EPISODE,
    core.PlannerFields: _PLANNER,
    core.CodeFields: _CODE,
    RoboFields: _CODE,
    PyruaFields: _CODE,
    core.MemoryFields: _MEMORY,
    ExplorationFields: _MEMORY,
    HubFields: _MEMORY,
    core.ToolFields: _TOOLS,
    core.PromptFields: _TOOLS,
    core.PerceptionFields: _PERCEPTION,
    PeerFields: _PERCEPTION,
    core.DisplayFields: _DISPLAY,
    FlywheelFields: _DISPLAY,
}
# These belong under another heading than the rest of their class.
_BY_NAME = {"card": _EPISODE, "max_episode_steps": _EPISODE, "interactive": _DISPLAY}
_MAX_FLAT = 2 * len(MOST_USED)  # A command with no more options than this has no headings.


def _heading_of(name: str) -> str:
    """Return an option's heading, which follows from the class or the plug-in that declares it."""
    if CATALOG[name].group:
        return _ONE_PLANNER if CATALOG[name].info.scope == "planner" else _ROBOT
    return _BY_NAME.get(name) or _BY_CLASS[CATALOG.declaring_class(name)]


def sections(
    parser: argparse.ArgumentParser, names: Iterable[str]
) -> dict[str, tuple[_Section, _Section]]:
    """Give a command's help its headings, if it has many options, and a short usage line.

    Returns:
        For each option, in the order in which to add them: where its flag goes, and where its
        aliases go that have values of their own.
    """
    names = list(names)
    if len(names) <= _MAX_FLAT:
        return dict.fromkeys(names, (parser, parser))
    operands = [str(a.metavar or a.dest) for a in parser._actions if not a.option_strings]
    parser.usage = " ".join(["%(prog)s", *operands, "[flags]"])
    parser.epilog = _EPILOG
    groups = {heading: parser.add_argument_group(heading) for heading in (_FIRST, *_ORDER)}
    # The command's own flags, such as a sweep's, come right after the most used ones.
    parser._optionals.title = "This command"
    parser._action_groups.sort(key=lambda group: group.title != _FIRST)
    usual = {name: groups[_heading_of(name)] for name in names}
    first = {name: (groups[_FIRST], usual.pop(name)) for name in MOST_USED if name in usual}
    return first | {name: (group, group) for name, group in usual.items()}


def placeholder_of(name: str) -> str:
    """Return the short word that stands for an option's value: `N`, `DIR`, `MODEL` and so on."""
    last_word = name.rpartition("_")[2]
    if last_word == "s":
        return "SECONDS"
    return "N" if CATALOG[name].field.annotation is int else last_word.upper()


def overview(program: argparse.ArgumentParser, run: argparse.ArgumentParser) -> str:
    """Return the program's help: `run`'s most used flags, the commands, and its other flags."""
    page = argparse.ArgumentParser(
        program.prog,
        "%(prog)s [COMMAND] [flags]",
        program.description,
        f"{run.epilog} {program.epilog}",
        add_help=False,
    )
    most_used, *rest = run._action_groups
    commands = (group for group in program._action_groups if group is not program._optionals)
    page._action_groups = [most_used, *commands, *rest]
    return page.format_help()
