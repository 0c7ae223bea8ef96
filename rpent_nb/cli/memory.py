"""`rpent memory`: check a memory folder, rebuild its index, and merge drafts into it."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from rpent_nb.cli.parser import Grammar


def add_commands(grammar: "Grammar") -> None:
    """Add the commands."""
