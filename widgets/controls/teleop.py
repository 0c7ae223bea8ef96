"""A person's own calls: a form for any tool, and jog buttons."""

import functools
import math
from typing import Any

from rpent_nb.episode.tool_table import listed
from rpent_nb.session.session import Session
from rpent_nb.widgets._base.factory import write
from rpent_nb.widgets.controls.argument_form import Form
from rpent_nb.widgets.controls.tab import Tab
from rpent_nb.widgets.state.types import ClickedPoint, DraftCall

_MOVE = "move_to"
_STRIDES = {"2 cm, 10°": (0.02, 10), "5 mm, 2°": (0.005, 2), "10 cm, 45°": (0.1, 45)}
_GRASP_STEPS = 12


class ToolForm(Tab):
    """Any of the session's tools that a model is told of."""

    def _build(self) -> None:
        kit, session = self._kit, self._viewer.session
        self._options, self._tools = session.options, listed(session.tools)
        self._choice = kit.choice("Tool", self._tools, self._viewer.wake)
        self._about, self._slot = kit.label("rp-note"), kit.box("rp-stack")
        self._call = kit.button("Call", self._make_call, "Make this call yourself", "rp-primary")
        self._made: DraftCall | None = None
        self.box = kit.box("rp-stack", kit.box("rp-row", self._choice, self._call))
        self.box.children += (self._about, self._slot)

    @property
    def draft(self) -> DraftCall | None:
        aim = DraftCall(self._open.tool, self._open.arguments)
        return aim if aim.arguments and aim != self._made else None

    def take(self, pick: ClickedPoint) -> bool:
        if not self._open.take(pick) and _MOVE in self._tools:
            self._choice.value = _MOVE
        return self._open.take(pick)

    def refresh(self) -> None:
        if (session := self._viewer.session).options is not self._options:
            self._list_tools(session)
        form = self._open
        form.refresh(mark_edits=False)
        write(self._about, self._tools[form.tool].schema.description)
        self._slot.children = [form.box]
        self._call.disabled = not self._viewer.status.still

    @property
    def _open(self) -> Form:
        return self._form(self._tools.get(self._choice.value) or self._tools["finish"])

    def _list_tools(self, session: Session) -> None:
        """Follow the tools that are added, replaced and switched off."""
        self._options, self._tools, chosen = (
            session.options,
            listed(session.tools),
            self._choice.value,
        )
        if list(self._choice.options) != list(self._tools):
            self._choice.options = list(self._tools)
            self._choice.value = chosen if chosen in self._tools else next(iter(self._tools))

    def _make_call(self) -> None:
        self._made = aim = DraftCall(self._open.tool, self._open.arguments)
        self._viewer.follow()
        self._act(lambda session: session.call(aim.tool, **aim.arguments))


class Jog(Tab):
    """Each button is one ordinary call."""

    def _build(self) -> None:
        kit, self._buttons = self._kit, []
        for axis in ("x", "y", "z", "yaw"):
            for sign, symbol in ((1, "+"), (-1, "\N{MINUS SIGN}")):
                tip = "Turn the hand" if axis == "yaw" else f"Move along the world's {axis} axis"
                jog = functools.partial(self._jog, axis, sign)
                self._buttons.append(kit.button(f"{symbol}{axis}", jog, tip))
        close = functools.partial(self._call, "set_gripper", gripper=1, steps=_GRASP_STEPS)
        self._buttons.append(kit.button("Open", lambda: self._call("release"), "Open the fingers"))
        self._buttons.append(kit.button("Close", close, "Close the fingers"))
        self._stride = kit.choice("Stride", _STRIDES.items(), lambda: None)
        stride = kit.box("rp-field", kit.label("rp-name", "Stride"), self._stride)
        self.box = kit.box("rp-stack", stride, kit.box("rp-jog", *self._buttons))

    def refresh(self) -> None:
        for button in self._buttons:
            button.disabled = not self._viewer.status.still

    def _call(self, tool: str, **arguments: Any) -> None:
        self._viewer.follow()
        self._act(lambda session: session.call(tool, **arguments))

    def _jog(self, axis: str, sign: int) -> None:
        metres, degrees = self._stride.value
        if axis == "yaw":
            self._call("rotate_wrist", delta_yaw=round(math.radians(sign * degrees), 4))
            return

        def job(session: Session) -> None:
            xyz = session.preview("view_env_state").data["hand_xyz"]
            xyz["xyz".index(axis)] += sign * metres
            session.call(_MOVE, xyz=[round(value, 4) for value in xyz], tol=metres / 10)

        self._viewer.follow()
        self._act(job)
