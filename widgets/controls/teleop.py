"""The tabs in which a person makes calls: a form for any tool, and jog buttons."""

import functools
import math
from typing import Any

from rpent_nb.episode.tool_table import listed
from rpent_nb.session.session import Session
from rpent_nb.widgets._base.factory import Widget, set_text, set_visible
from rpent_nb.widgets.controls.argument_form import Form
from rpent_nb.widgets.controls.tab import Tab
from rpent_nb.widgets.state.types import ClickedPoint, DraftCall

_MOVE = "move_to"
_FOR_A_CLICK = (_MOVE, "pick_up")  # The first on offer takes a click that the open form can't.
_LOOK = "view_env_state"
# How far one press of a jog button goes, in metres and in degrees. The first is the default.
_STRIDES = {"2 cm, 10°": (0.02, 10), "5 mm, 2°": (0.005, 2), "10 cm, 45°": (0.1, 45)}
_GRASP_STEPS = 12  # The control steps for which the Close button closes the fingers.


class ToolForm(Tab):
    """A form for calling any of the tools that a model would be offered."""

    def _build(self) -> None:
        factory = self._factory
        session = self._view_model.session
        self._options = session.options
        self._tools = listed(session.tools)
        self._choice = factory.choice("Tool", self._tools, self._view_model.wake)
        self._description, self._slot = factory.label("rp-note"), factory.box("rp-stack")
        self._call = factory.button(
            "Call", self._make_call, "Make this call yourself", "rp-primary"
        )
        self._last_made: DraftCall | None = None
        self.box = factory.box(
            "rp-stack rp-scrolls",
            factory.box("rp-row rp-pinned", self._choice, self._call),
            self._slot,
            self._description,
        )

    @property
    def draft(self) -> DraftCall | None:
        call = DraftCall(self._open_form.tool, self._open_form.arguments)
        return call if call.arguments and call != self._last_made else None

    @property
    def edits_code(self) -> bool:
        return self._open_form.has_editor

    def use_click(self, clicked: ClickedPoint) -> bool:
        fallback = next((name for name in _FOR_A_CLICK if name in self._tools), None)
        if not self._open_form.use_click(clicked) and clicked.xyz is not None and fallback:
            self._choice.value = fallback
        return self._open_form.use_click(clicked)

    def refresh(self) -> None:
        if (session := self._view_model.session).options is not self._options:
            self._list_tools(session)
        form = self._open_form
        form.refresh(mark_edits=False)
        set_text(self._description, self._tools[form.tool].schema.description)
        self._slot.children = [form.box]
        self._call.disabled = not self._view_model.status.robot_is_free

    @property
    def _open_form(self) -> Form:
        return self._form(self._tools.get(self._choice.value) or self._tools["finish"])

    def _list_tools(self, session: Session) -> None:
        """Follow the tools that are added, replaced and switched off."""
        self._options = session.options
        self._tools = listed(session.tools)
        chosen = self._choice.value
        if list(self._choice.options) != list(self._tools):
            self._choice.options = list(self._tools)
            self._choice.value = chosen if chosen in self._tools else next(iter(self._tools))

    def _make_call(self) -> None:
        self._last_made = call = DraftCall(self._open_form.tool, self._open_form.arguments)
        self._view_model.follow()
        self._act(lambda session: session.call(call.tool, **call.arguments))


class Jog(Tab):
    """Buttons that move the end effector a little, by ordinary calls. It needs the arm's tools."""

    def _build(self) -> None:
        factory = self._factory
        self._options: object = None
        self._tools: set[str] = set()
        self._buttons: list[tuple[Widget, str]] = []  # Each with the tool that it calls.
        for axis in ("x", "y", "z", "yaw"):
            for sign, symbol in ((1, "+"), (-1, "\N{MINUS SIGN}")):
                tip = "Turn the hand" if axis == "yaw" else f"Move along the world's {axis} axis"
                jog = functools.partial(self._jog, axis, sign)
                tool = "rotate_wrist" if axis == "yaw" else _MOVE
                self._buttons.append((factory.button(f"{symbol}{axis}", jog, tip), tool))
        close = functools.partial(self._call, "set_gripper", gripper=1, steps=_GRASP_STEPS)
        release = functools.partial(self._call, "release")
        self._buttons.append((factory.button("Open", release, "Open the fingers"), "release"))
        self._buttons.append((factory.button("Close", close, "Close the fingers"), "set_gripper"))
        self._stride = factory.choice("Stride", _STRIDES.items(), lambda: None)
        stride = factory.labelled(self._stride)
        self.box = factory.box(
            "rp-stack", stride, factory.box("rp-jog", *(button for button, _ in self._buttons))
        )

    @property
    def available(self) -> bool:
        return {_MOVE, _LOOK} <= self._tools

    def refresh(self) -> None:
        if (session := self._view_model.session).options is not self._options:
            self._options = session.options
            self._tools = set(session.tools)
        for button, tool in self._buttons:
            set_visible(button, tool in self._tools)
            button.disabled = not self._view_model.status.robot_is_free

    def _call(self, tool: str, **arguments: Any) -> None:
        self._view_model.follow()
        self._act(lambda session: session.call(tool, **arguments))

    def _jog(self, axis: str, sign: int) -> None:
        metres, degrees = self._stride.value
        if axis == "yaw":
            self._call("rotate_wrist", delta_yaw=round(math.radians(sign * degrees), 4))
            return

        def job(session: Session) -> None:
            # A preview keeps the reading out of the trace, but not every robot allows one.
            read = session.preview if self._view_model.episode.has("restorable") else session.call
            xyz = list(read(_LOOK).data["hand_xyz"])
            xyz["xyz".index(axis)] += sign * metres
            session.call(_MOVE, xyz=[round(value, 4) for value in xyz], tol=metres / 10)

        self._view_model.follow()
        self._act(job)
