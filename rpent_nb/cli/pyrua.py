"""The commands that PyRUA-Lean has, under its names."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from rpent_nb.cli.parser import Grammar


def add_commands(grammar: "Grammar") -> None:
    """Add the commands."""
