"""`rpent setup`: build a robot's own Python environment."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from rpent_nb.cli.parser import Grammar


def add_commands(grammar: "Grammar") -> None:
    """Add `setup` and its subcommands."""
