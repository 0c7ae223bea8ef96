"""The tabs in which a person makes calls: a form for any tool, and buttons that jog."""

import functools
import math
from typing import Any

from rpent_nb.episode.tool_table import listed
from rpent_nb.session.session import Session
from rpent_nb.widgets._base.factory import Widget, set_text, set_visible
from rpent_nb.widgets.controls.argument_form import Form
from rpent_nb.widgets.controls.arm_choice import ArmChoice
from rpent_nb.widgets.controls.tab import Tab
from rpent_nb.widgets.state.types import TARGET, ClickedPoint, DraftCall

_MOVE = "move_to"
_FOR_A_CLICK = (_MOVE, "pick_up")  # The first on offer takes a click that the open form can't.
_LOOK = "view_env_state"
# How far one press of a jog button goes, in metres and in degrees. The first is the default.
_STRIDES = {"2 cm, 10°": (0.02, 10), "5 mm, 2°": (0.005, 2), "10 cm, 45°": (0.1, 45)}
_GRASP_STEPS = 12  # The control steps for which the Close button closes the fingers.

_DRIVE = "move_base"
# The buttons that drive a mobile base, by column: the argument of each, its speed and its tooltip.
_DRIVES = {
    "Forward": ("forward", 1, "Drive the base forward"),
    "Back": ("forward", -1, "Drive the base backward"),
    "Left": ("lateral", 1, "Drive the base sideways, to its own left"),
    "Right": ("lateral", -1, "Drive the base sideways, to its own right"),
    "Turn left": ("turn", 1, "Turn the base anticlockwise, seen from above"),
    "Turn right": ("turn", -1, "Turn the base clockwise, seen from above"),
}
_DRIVE_SPEED = 0.6  # The share of its full speed at which a button drives the base.
_DRIVE_STEPS = (10, 3, 30)  # For how long one press drives it. The first is the default.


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
        if self._aim_next_arm(clicked):
            return True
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

    def _aim_next_arm(self, clicked: ClickedPoint) -> bool:
        """Fill the first empty one of several targets, such as `left_xyz`, or else begin again."""
        form = self._open_form
        fields = form.schema.parameters["properties"]
        targets = [name for name in fields if name.endswith(f"_{TARGET}")]
        if len(targets) < 2 or clicked.xyz is None or TARGET in fields:
            return False
        given = form.arguments
        if all(name in given for name in targets):
            given = {name: value for name, value in given.items() if name not in targets}
        form.load(given | {next(name for name in targets if name not in given): list(clicked.xyz)})
        self._view_model.wake()
        return True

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
    """Buttons that move a hand or a mobile base a little, by ordinary calls of their tools."""

    def _build(self) -> None:
        factory = self._factory
        self._options: object = None
        self._tools: set[str] = set()
        self._buttons: list[tuple[Widget, str]] = []  # Each with the tool that it calls.
        for axis in ("x", "y", "z", "yaw"):
            for sign, symbol in ((1, "+"), (-1, "\N{MINUS SIGN}")):
                tip = "Turn the hand" if axis == "yaw" else f"Move the hand along the {axis} axis"
                jog = functools.partial(self._jog, axis, sign)
                tool = "rotate_wrist" if axis == "yaw" else _MOVE
                self._buttons.append((factory.button(f"{symbol}{axis}", jog, tip), tool))
        close = functools.partial(self._call, "set_gripper", gripper=1, steps=_GRASP_STEPS)
        release = functools.partial(self._call, "release")
        self._buttons.append((factory.button("Open", release, "Open the fingers"), "release"))
        self._buttons.append((factory.button("Close", close, "Close the fingers"), "set_gripper"))
        self._stride = factory.choice("Stride", _STRIDES.items(), lambda: None)
        self._arm = ArmChoice(factory)
        self._hand_box = factory.box(
            "rp-stack",
            self._arm.box,
            factory.labelled(self._stride),
            factory.box("rp-jog", *(button for button, _ in self._buttons)),
        )
        self._base_box = self._build_base()
        self.box = factory.box("rp-stack", self._hand_box, self._base_box)

    def _build_base(self) -> Widget:
        factory = self._factory
        drives = [
            factory.button(name, functools.partial(self._drive, argument, sign), tip)
            for name, (argument, sign, tip) in _DRIVES.items()
        ]
        self._buttons += [(button, _DRIVE) for button in drives]
        lengths = [(f"{steps} steps", steps) for steps in _DRIVE_STEPS]
        self._drive_steps = factory.choice("Base", lengths, lambda: None)
        return factory.box(
            "rp-stack", factory.labelled(self._drive_steps), factory.box("rp-jog rp-drive", *drives)
        )

    @property
    def available(self) -> bool:
        return self._can_jog_hand or _DRIVE in self._tools

    def refresh(self) -> None:
        if (session := self._view_model.session).options is not self._options:
            self._options = session.options
            self._tools = set(tools := session.tools)
            used = {_LOOK, *(tool for _, tool in self._buttons)}
            self._arm.follow({name: tool for name, tool in tools.items() if name in used})
        set_visible(self._hand_box, self._can_jog_hand)
        set_visible(self._base_box, _DRIVE in self._tools)
        for button, tool in self._buttons:
            set_visible(button, tool in self._tools)
            button.disabled = not self._view_model.status.robot_is_free

    @property
    def _can_jog_hand(self) -> bool:
        return {_MOVE, _LOOK} <= self._tools

    def _drive(self, argument: str, sign: int) -> None:
        self._call(_DRIVE, **{argument: sign * _DRIVE_SPEED}, steps=self._drive_steps.value)

    def _call(self, tool: str, **arguments: Any) -> None:
        arguments |= self._arm.arguments(tool)
        self._view_model.follow()
        self._act(lambda session: session.call(tool, **arguments))

    def _jog(self, axis: str, sign: int) -> None:
        metres, degrees = self._stride.value
        if axis == "yaw":
            self._call("rotate_wrist", delta_yaw=round(math.radians(sign * degrees), 4))
            return

        to_read, to_move = self._arm.arguments(_LOOK), self._arm.arguments(_MOVE)

        def job(session: Session) -> None:
            # A preview keeps the reading out of the trace, but not every robot allows one.
            read = session.preview if self._view_model.episode.has("restorable") else session.call
            xyz = list(read(_LOOK, **to_read).data["hand_xyz"])
            xyz["xyz".index(axis)] += sign * metres
            session.call(_MOVE, xyz=[round(value, 4) for value in xyz], tol=metres / 10, **to_move)

        self._view_model.follow()
        self._act(job)
