"""`rpent memory`: check a memory folder, rebuild its index, and merge drafts into it."""

import argparse
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

from rpent_nb._util.files import relative_to_cwd
from rpent_nb._util.sanitize import printable
from rpent_nb.cli.published_memory import add_sync_command
from rpent_nb.config.spelling import typed_path
from rpent_nb.errors import pluralize
from rpent_nb.session.flash_plans import MEMORY_DIR

if TYPE_CHECKING:
    from rpent_nb.cli.parser import Grammar
    from rpent_nb.memory.store import Memory


def _open(memory_dir: Path | None) -> "Memory":
    """Open a memory. By default that is `memory/`, or the one robot's folder that it holds."""
    from rpent_nb.memory.store import Memory

    if memory_dir is None:
        explored = [path.parent for path in Path(MEMORY_DIR).glob("*/_internal")]
        memory_dir = explored[0] if len(explored) == 1 else Path(MEMORY_DIR)
    return Memory(memory_dir)


def validate(memory_dir: Path | None = None) -> int:
    """Check a memory's notes, index, plans, functions and drafts. Exits with 0 if all is well."""
    memory = _open(memory_dir)
    for problem in (problems := memory.validate()):
        print(printable(problem))
    state = f"has {pluralize(len(problems), 'fault')}" if problems else "is valid"
    print(f"{relative_to_cwd(memory.folder)} {state}.")
    if drafts := memory.drafts:
        print(f"Its inbox has {pluralize(len(drafts), 'draft')}, for rpent memory merge.")
    return 1 if problems else 0


def build_index(memory_dir: Path | None = None) -> int:
    """Rebuild the list of notes in MEMORY.md."""
    print(f"Wrote {relative_to_cwd(_open(memory_dir).build_index())}")
    return 0


def merge(memory_dir: Path | None = None, **choice: Any) -> int:
    """Publish the drafts that explorations have left, each with the simulator's verdict."""
    report = _open(memory_dir).merge(**choice)
    print(*map(printable, repr(report).split("\n")), sep="\n")
    return 1 if report.problems else 0


def add_commands(grammar: "Grammar") -> None:
    """Add `memory` and its subcommands."""
    group = grammar.add_group("memory", "Check, index, merge or fetch a memory folder.")
    commands = {"validate": validate, "build-index": build_index, "merge": merge}
    parsers = {name: grammar.add(name, command, group) for name, command in commands.items()}
    # RPent has this flag before the subcommand.
    for parser in (grammar.commands["memory"], *parsers.values()):
        parser.add_argument(
            "--memory-dir",
            type=typed_path,
            default=argparse.SUPPRESS,
            metavar="DIR",
            help=f"Default: {MEMORY_DIR}, or the one explored folder in it.",
        )
    add = parsers["merge"].add_argument
    add("--cell", help="Only this episode's drafts, such as goal_swap_t1_s0.")
    add("--output-dir", type=typed_path, metavar="DIR", help="Only those of the runs in it.")
    add("--solved", action="store_true", help="Accepted. Only the simulator's verdict counts.")
    add_sync_command(grammar, group)


def main() -> int:
    """Run `rpent-memory`, which is another name for `rpent memory`, and return its status."""
    from rpent_nb import cli

    return cli.main(["memory", *sys.argv[1:]])
