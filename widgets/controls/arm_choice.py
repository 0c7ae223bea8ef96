"""The drop-down list in which a person chooses the arm that buttons move."""

from collections.abc import Mapping

from rpent_nb.tools.definition import Tool
from rpent_nb.widgets._base.factory import WidgetFactory, set_visible

_ARM = "arm"  # The argument in which a tool takes an arm's name.


class ArmChoice:
    """Offers the arms that the session's tools take. It is hidden for a robot with one.

    Args:
        factory: Makes its widgets.

    Attributes:
        box: The list, with its label.
    """

    def __init__(self, factory: WidgetFactory) -> None:
        self._choice = factory.choice("Arm", (), lambda: None)
        self._tools: Mapping[str, Tool] = {}
        self.box = factory.labelled(self._choice)
        set_visible(self.box, False)

    def follow(self, tools: Mapping[str, Tool]) -> None:
        """List the arms of the first of these tools that takes one."""
        self._tools = tools
        arms = next(filter(None, map(_arms_of, tools.values())), ())
        if tuple(self._choice.options) != arms:
            self._choice.options = arms
            self._choice.value = next(iter(arms), None)
        set_visible(self.box, len(arms) > 1)

    def arguments(self, tool: str) -> dict[str, str]:
        """Return the argument that names the chosen arm to a tool, or none if it takes none."""
        arm = self._choice.value
        return {_ARM: arm} if tool in self._tools and arm in _arms_of(self._tools[tool]) else {}


def _arms_of(tool: Tool) -> tuple[str, ...]:
    return tuple(tool.schema.parameters["properties"].get(_ARM, {}).get("enum", ()))
