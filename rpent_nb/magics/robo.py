"""The `%%robo` magic, which runs a person's cell in the sandbox just as a model's is run."""

from typing import Any

from IPython.display import Image, display

from rpent_nb._util.images import jpeg
from rpent_nb.cli.parser import Grammar, add_options
from rpent_nb.magics.steering import Steering, add_session_flag
from rpent_nb.tools.reserved_names import CELL, PROGRAM

_OPTIONS = (
    *("sandbox", "code_timeout_s", "code_max_calls", "code_memory_mb", "images", "perception"),
    *("robo_api", "feedback"),
)


def run_cell(steering: Steering, words: list[str], code: str) -> None:
    """Run a `%%robo` cell, and show the text and images that a model would get.

    Args:
        steering: Finds the session to run on.
        words: The flags after `%%robo`.
        code: The cell's body.
    """

    def robo(session: str | None = None, program: bool = False, **options: Any) -> None:
        """Run the cell in the sandbox, with robo, np and the variables of earlier such cells."""
        chosen = steering.session(session)
        dispatcher = chosen._dispatcher(**options)
        result = dispatcher.dispatch(PROGRAM if program else CELL, code=code)
        print(result.text)
        for name, image in result.images.items():
            display(Image(jpeg(image), format="jpeg", alt=name))

    grammar = Grammar("%%")
    parser = grammar.add("robo", robo)
    parser.prog = "%%robo"
    add_session_flag(parser)
    parser.add_argument("--program", action="store_true", help="Run it as run_program does.")
    add_options(parser, _OPTIONS)
    command, keywords = grammar.parse(["robo", *words])
    command(**keywords)
