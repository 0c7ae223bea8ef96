"""The buttons that have the robot act on the thing that was clicked in a camera image."""

import functools
from typing import Any

from rpent_nb.session.episode_view import EpisodeView
from rpent_nb.widgets._base.factory import set_text, set_visible
from rpent_nb.widgets.controls.arm_choice import ArmChoice
from rpent_nb.widgets.controls.tab import Tab
from rpent_nb.widgets.state.types import PIXEL, TARGET, ClickedPoint

_TOOLS = ("pick_up", "put_down", "pull_open", "push_shut", "turn_on", "turn_off", "look_at")


class ClickActions(Tab):
    """A button for each pointing tool. They show after a click, until the robot moves."""

    def _build(self) -> None:
        factory = self._factory
        self._click: tuple[EpisodeView, ClickedPoint] | None = None
        self._note = factory.label("rp-note")
        self._buttons = {
            tool: factory.button(
                tool.replace("_", " ").capitalize(),
                functools.partial(self._call, tool),
                f"Call {tool} on the point that you clicked",
            )
            for tool in _TOOLS
        }
        buttons = factory.box("rp-click-actions", *self._buttons.values())
        self._arm = ArmChoice(factory)
        self.box = factory.box("rp-stack rp-hidden", self._note, self._arm.box, buttons)

    def use_click(self, clicked: ClickedPoint) -> bool:
        self._click = self._view_model.episode, clicked
        self._view_model.wake()
        return True

    def refresh(self) -> None:
        clicked = self._clicked
        usable = [tool for tool in _TOOLS if self._arguments(tool)]
        set_visible(self.box, bool(usable))
        if usable:
            tools = self._view_model.session.tools
            self._arm.follow({name: tools[name] for name in usable})
        for tool, button in self._buttons.items():
            set_visible(button, tool in usable)
            button.disabled = not self._view_model.status.robot_is_free
        if clicked and clicked.camera:
            set_text(self._note, f"At [{clicked.row}, {clicked.col}] in {clicked.camera}:")
        elif clicked and clicked.xyz:
            set_text(self._note, f"At {[round(value, 3) for value in clicked.xyz]}:")

    @property
    def _clicked(self) -> ClickedPoint | None:
        """The last click, if it has depth and was on an image of the present state."""
        if self._click is None:
            return None
        episode, clicked = self._click
        now = self._view_model.episode, self._view_model.state_index
        return clicked if clicked.xyz and (episode, clicked.state_index) == now else None

    def _arguments(self, name: str) -> dict[str, Any]:
        """Return the arguments that aim a tool at the click, or none if it can't be aimed there."""
        clicked = self._clicked
        if clicked is None or (tool := self._view_model.session.tools.get(name)) is None:
            return {}
        takes = tool.schema.parameters["properties"].keys()
        if clicked.camera and {PIXEL, "camera"} <= takes:
            return {PIXEL: [clicked.row, clicked.col], "camera": clicked.camera}
        return {TARGET: clicked.xyz} if TARGET in takes else {}

    def _call(self, tool: str) -> None:
        if arguments := self._arguments(tool):
            arguments |= self._arm.arguments(tool)
            self._click = None  # A double click makes one call.
            self._view_model.follow()
            self._act(lambda session: session.call(tool, **arguments))
