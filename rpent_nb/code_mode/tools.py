"""The declarations of the tools that take code: `python` and `run_program`."""

from typing import Annotated

from pydantic import Field

from rpent_nb.tools.definition import ToolGroup, ToolOutput, tool_method

MAX_CODE_LENGTH = 100_000
_Code = Annotated[str, Field(max_length=MAX_CODE_LENGTH)]


class CodeTools(ToolGroup):
    """Declarations only. `ToolDispatcher` runs the code, since its calls come back to it."""

    @tool_method
    def python(self, code: _Code) -> ToolOutput:
        """Run a cell of Python. Its variables and functions are kept for later cells.

        You get what it printed, the value of its last expression, and any traceback.

        Args:
            code: The cell. It has robo and np.
        """
        raise NotImplementedError

    @tool_method
    def run_program(self, code: _Code) -> ToolOutput:
        """Run a whole Python program, with no variables from before. The world is not reset.

        You get what it printed, its value, and any traceback.

        Args:
            code: The program. It has robo and np. If it defines run(robo), that is called.
        """
        raise NotImplementedError
