"""`rpent serve`: answer a benchmark's own evaluation client."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from rpent_nb.cli.parser import Grammar


def add_commands(grammar: "Grammar") -> None:
    """Add `serve` and its subcommands."""
