"""Build `Session.robo`."""

from collections.abc import Callable, Iterable
from typing import Any

from rpent_nb._util.images import jpeg
from rpent_nb.code_mode.readings import SHOW
from rpent_nb.tools.definition import Tool
from rpent_nb.tools.result import ToolResult
from rpent_nb.tools.robo import Read, Robo, make_robo


def notebook_robo(
    pyrua_robot: str | None,
    tools: Iterable[Tool],
    call: Callable[..., ToolResult],
    instruction: str,
    read: Read,
) -> Robo:
    """Return what `make_robo` does, with a `show` that displays the image in the notebook."""

    def read_or_display(query: dict[str, Any]) -> Any:
        if query["what"] != SHOW:
            return read(query)
        from IPython.display import Image, display

        pixels = read(query | {"what": "image"})
        return display(Image(jpeg(pixels), format="jpeg", alt=query["camera"]))

    methods = (tool.method for tool in tools)
    return make_robo(pyrua_robot, methods, call, instruction, read_or_display)
