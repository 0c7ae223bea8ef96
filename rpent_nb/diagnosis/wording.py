"""The phrases that a diagnosis's sentences share."""

import textwrap
from collections.abc import Sequence

from rpent_nb._util.sanitize import printable
from rpent_nb.diagnosis.history import ArmTrack, History
from rpent_nb.record.trace import CallRecord

_MOST_QUOTED_CHARS = 160
_LOOK_BACK_STEPS = 4  # An object that still bounces may touch nothing at one instant.


def centimetres(metres: float) -> str:
    """Return a length as text, such as "12 cm"."""
    return f"{metres * 100:.0f} cm"


def listed(names: Sequence[str]) -> str:
    """Join names, as in "a, b and c"."""
    return " and ".join(filter(None, [", ".join(names[:-1]), *names[-1:]]))


def the_arm(arm: ArmTrack, otherwise: str = "the arm") -> str:
    """Return "the left arm", or `otherwise` if the arm has no name."""
    return f"the {arm.name} arm" if arm.name else otherwise


def the_fingers(arm: ArmTrack) -> str:
    """Return "the left fingers", or "the fingers" if the arm has no name."""
    return f"the {arm.name} fingers" if arm.name else "the fingers"


def with_arm(arm: ArmTrack) -> str:
    """Return " with the left arm", or nothing if the arm has no name."""
    return f" with {the_arm(arm)}" if arm.name else ""


def resting_place(history: History, name: str, position: int) -> str:
    """Say what an object touches at a position, such as "on plate_1"."""
    for at in range(position, max(position - _LOOK_BACK_STEPS, -1), -1):
        if touched := sorted(history.neighbours(name, at)):
            return f"{'on' if len(touched) == 1 else 'against'} {listed(touched)}"
    is_on_arm = any(name in arm.touching[position] for arm in history.arms)
    return "stuck between the fingers" if is_on_arm else "in the air"


def failure_of(call: CallRecord) -> str | None:
    """Return the first sentence of a call's error or problem, or None if it had neither."""
    if call.result.data.get("stopped_by") == "episode_steps":
        return "The episode had no steps left"
    message = call.result.error or call.result.data.get("problem")
    if not isinstance(message, str) or not message.strip():
        return None
    first_sentence = printable(message[: 2 * _MOST_QUOTED_CHARS]).split(". ")[0].rstrip(".")
    return textwrap.shorten(first_sentence, _MOST_QUOTED_CHARS, placeholder="...")
