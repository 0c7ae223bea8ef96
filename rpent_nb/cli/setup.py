"""`rpent setup`: build a robot's own Python environment."""

from typing import TYPE_CHECKING, Any

from rpent_nb._util.plugins import load_hook

if TYPE_CHECKING:
    from rpent_nb.cli.parser import Grammar


def robocasa(**keywords: Any) -> int:
    """Install RoboCasa365 in an environment of its own, with its assets."""
    load_hook("setup_robocasa").setup_robocasa(**keywords)
    return 0


def add_commands(grammar: "Grammar") -> None:
    """Add `setup` and its subcommands."""
    group = grammar.add_group("setup", "Install a robot that needs an environment of its own.")
    parser = grammar.add("robocasa", robocasa, group)
    # Not from the robot's options, because every command would then wait for the robot's import.
    parser.add_argument(
        "--assets", help="`official`, a 10 GB download (the default), or generated `stand-in` ones."
    )
    parser.add_argument(
        "--env-python",
        metavar="PATH",
        help="The Python of a RoboCasa install of your own. Only missing assets are set up.",
    )
