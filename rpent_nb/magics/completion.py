"""Tab completion of `%rpent`: its commands, their flags, and the flags' values."""

import contextlib
import itertools
import re
from collections.abc import Iterable

from IPython.core.completer import (
    CompletionContext,
    SimpleCompletion,
    SimpleMatcherResult,
    context_matcher,
)
from IPython.core.getipython import get_ipython

from rpent_nb.cli.parser import discover_flags, flags_in, flags_of
from rpent_nb.config.option_catalog import plugin_name
from rpent_nb.config.options import CATALOG, Options
from rpent_nb.env.registry import robot_registry
from rpent_nb.env.robot import Robot
from rpent_nb.episode.tool_table import CODE_TOOLS, tool_table
from rpent_nb.errors import RPentError
from rpent_nb.magics.steering import Steering, grammar_of
from rpent_nb.record.proposal import ON_ERROR
from rpent_nb.runner.registry import planner_registry

_LINE = re.compile(r"(?:.*=)?\s*%rpent(?P<words>\s(?:.*\s)?)(?P<prefix>\S*)$")


@context_matcher(identifier="rpent", priority=100)  # type: ignore[untyped-decorator]
def complete(context: CompletionContext) -> SimpleMatcherResult:
    """Return completions for a `%rpent` line. Paths and variables are left to IPython."""
    shell, found = get_ipython(), _LINE.match(context.text_until_cursor)
    if shell is None or found is None:
        return {"completions": []}
    prefix = found["prefix"]
    choices = _choices(Steering(shell.user_ns), found["words"].split(), prefix)
    matches = [SimpleCompletion(word, type="param") for word in choices if word.startswith(prefix)]
    if not matches:
        return {"completions": []}
    return {"completions": matches, "matched_fragment": prefix, "suppress": True}


def _choices(steering: Steering, words: list[str], prefix: str) -> Iterable[str]:
    """Return the commands, flags or values that may follow `words`."""
    with contextlib.suppress(RPentError):  # Running the line reports a broken plug-in.
        discover_flags([*words, "--help"])
    commands = grammar_of(steering).commands
    if not words and not prefix.startswith("-"):
        return commands
    name = words[0] if words and words[0] in commands else "run"
    flags = flags_in(commands[name])
    if words and words[-1] in flags and flags[words[-1]].nargs != 0:
        action = flags[words[-1]]
        return action.choices or _values(steering, action.dest, words)
    if name == "tasks" and not prefix.startswith("-"):
        return _values(steering, "suite", words)
    return () if name == "show" and not prefix.startswith("-") else flags


def _robot(words: list[str]) -> Robot:
    """Return the robot that the line names, or else the default one."""
    parts = (part for word in words for part in word.split("=", 1))
    values = dict(itertools.pairwise(parts))
    name = plugin_name("robot", next(filter(None, map(values.get, flags_of("robot"))), ""))
    return robot_registry.make(name if name in robot_registry.names else Options().robot)


def _values(steering: Steering, name: str, typed: list[str]) -> Iterable[str]:
    """Return the values that the flag with the destination `name` can take."""
    robot = _robot(typed)
    match name:
        case "session":
            return steering.sessions
        case "suite":
            return robot.suites()
        case "suites":
            return (*robot.groups, *robot.suites())
        case "robot":
            return robot_registry.names
        case "planner":
            return planner_registry.names
        case "break_on":
            return (*tool_table(robot, Options(perception="sim")), *CODE_TOOLS, ON_ERROR)
    for option in CATALOG:
        if words := Options.flag(option).spellings.get(name):
            return words
    return CATALOG[name].choices if name in CATALOG else ()
