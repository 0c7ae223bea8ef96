"""Say why a motion stalled, from the arm's own sensors: a contact, a joint's limit or its reach."""

from dataclasses import replace

import numpy as np

from rpent_nb._util.arrays import Floats
from rpent_nb.robots.arm.contact import (
    MIN_FORCE_N,
    ContactEstimate,
    elbow_index,
    link_torques,
    locate_on_arm,
    locate_on_gripper,
)
from rpent_nb.robots.arm.interface import ArmInterface
from rpent_nb.robots.arm.sensing import ForceReading, SensesContact

_AT_LIMIT_RAD = 0.02  # A joint this near the end of its range is at its limit.
_STRETCHED_SHARE = 0.975  # An arm that spans this share of its greatest length is stretched out.
_NAMED_SHARE = (
    0.6  # A direction is named by the axes that have this share of its largest component.
)
_HELD_WEIGHT_COSINE = 0.95  # A pull this near straight down on a held object is its weight.
_SIDES = (("-x", "+x"), ("-y", "+y"), ("below", "above"))
_PART_PHRASES = {
    "finger": "a finger",
    "held object": "the held object or the fingers on it",
    "hand": "the side or back of the hand",
}


def contact_force(arm: ArmInterface) -> Floats | None:
    """Return the external force on an arm now, in world newtons, or None if it can't sense that.

    It includes the weight of what the gripper holds. It is cheap enough to call after every step.
    """
    if not isinstance(arm, SensesContact):
        return None
    reading = arm.force_reading()
    if (torques := link_torques(reading, arm.end_effector().position)) is None:
        return reading.wrist_force
    return reading.wrist_force + locate_on_arm(reading, arm.link_surface(), torques).force


def find_contacts(arm: ArmInterface, *, empty: bool = False) -> list[ContactEstimate]:
    """Return where an arm is touched now, strongest first. It is empty if the arm can't sense.

    Args:
        arm: The arm.
        empty: Whether the gripper is known to hold nothing. A hard push can pry shut fingers apart.
    """
    if not isinstance(arm, SensesContact):
        return []
    reading, end_effector = arm.force_reading(), arm.end_effector()
    if empty:
        end_effector = replace(end_effector, grip=0.0)
    contacts = []
    if np.linalg.norm(reading.wrist_force) >= MIN_FORCE_N:
        contacts.append(
            locate_on_gripper(reading, arm.link_surface(), end_effector, arm.spec.surface_z)
        )
    if (torques := link_torques(reading, end_effector.position)) is not None:
        contacts.append(locate_on_arm(reading, arm.link_surface(), torques))
    return sorted(contacts, key=lambda contact: -np.linalg.norm(contact.force))


def describe_contacts(
    arm: ArmInterface, toward: Floats | None = None, *, empty: bool = False
) -> str | None:
    """Say which parts of an arm are touched and from which side, or return None if none is.

    Args:
        arm: The arm.
        toward: The direction in which it is trying to move. A load that hangs from the gripper is
            taken for the held object's weight, unless this is upward.
        empty: Whether the gripper is known to hold nothing.
    """
    contacts = [found for found in find_contacts(arm, empty=empty) if not _is_weight(found, toward)]
    return f"Contact: {', and '.join(map(_describe_contact, contacts))}." if contacts else None


def explain_stall(arm: ArmInterface, toward: Floats | None = None, *, empty: bool = False) -> str:
    """Say what stops an arm: which part is touched and from which side, or which limit it is at.

    Call it right after the motion's last step, while the arm still presses on.

    Args:
        arm: The arm that stalled.
        toward: The direction in which it was trying to move, in the world frame, of any length.
        empty: Whether the gripper is known to hold nothing.

    Returns:
        A sentence for each cause, which begins with "Contact" or "Out of reach". If none is found,
        or the arm can't sense, a sentence that says so.
    """
    if toward is not None and not toward.any():
        toward = None
    moving = "" if toward is None else f" toward {_name_direction(toward)}"
    if not isinstance(arm, SensesContact):
        return f"It got no further{moving}: something is in the way, or it is out of reach."
    contacts = describe_contacts(arm, toward, empty=empty)
    return " ".join(filter(None, [contacts, describe_limits(arm)])) or (
        f"No contact is felt and no joint is at its limit, but the arm gets no further{moving} in "
        "this posture. Try another orientation, or come from elsewhere."
    )


def _is_weight(contact: ContactEstimate, toward: Floats | None) -> bool:
    """Return whether a load is only the held object's weight, which does not oppose the motion."""
    hangs = -contact.force[2] > _HELD_WEIGHT_COSINE * np.linalg.norm(contact.force)
    rises = toward is not None and toward[2] > _NAMED_SHARE * np.abs(toward).max()
    return contact.part == "held object" and bool(hangs) and not rises


def _main_axes(vector: Floats) -> list[int]:
    """Return the axes along which a vector mostly lies, the largest component first."""
    sizes = np.abs(vector)
    return [int(axis) for axis in np.argsort(-sizes) if sizes[axis] >= _NAMED_SHARE * sizes.max()]


def _name_direction(vector: Floats) -> str:
    return " and ".join(f"{'+' if vector[i] > 0 else '-'}{'xyz'[i]}" for i in _main_axes(vector))


def _describe_contact(contact: ContactEstimate) -> str:
    part = _PART_PHRASES.get(contact.part, f"the {contact.part}")
    side = " and ".join(_SIDES[i][int(contact.force[i] < 0)] for i in _main_axes(contact.force))
    text = f"something presses on {part} from {side} ({np.linalg.norm(contact.force):.0f} N)"
    if contact.point is None:
        return text
    return f"{text}, near {(contact.point.round(2) + 0.0).tolist()}"


def describe_limits(arm: ArmInterface) -> str | None:
    """Say that an arm is stretched out, and which joints are at their limits, or return None."""
    if not isinstance(arm, SensesContact):
        return None
    reading = arm.force_reading()
    elbow = elbow_index(reading)
    stretched = elbow > 0 and _extension(reading) >= _STRETCHED_SHARE
    phrases = ["the arm is stretched out, so aim nearer to its base"] if stretched else []
    margins = (reading.limits - reading.angles[:, None]) * [-1, 1]
    for joint in np.flatnonzero(margins.min(axis=1, initial=np.inf) < _AT_LIMIT_RAD):
        if joint == len(margins) - 1:
            name, advice = "wrist", "turn the hand the other way round"
        elif joint > elbow:
            name, advice = "wrist", "tilt the hand differently"
        elif joint < elbow:
            name, advice = "shoulder", "aim more in front of the base"
        elif stretched:
            continue
        else:
            name, advice = "elbow", "aim further from the base"
        phrases.append(f"joint {joint + 1} ({name}) is at its limit, so {advice}")
    return f"Out of reach: {'; '.join(phrases)}." if phrases else None


def _extension(reading: ForceReading) -> float:
    """Return the span from shoulder to wrist, as a share of the most that the elbow can give."""
    elbow = elbow_index(reading)
    axis = reading.axes[elbow]
    limbs = reading.anchors[[1, elbow + 2]] - reading.anchors[elbow]
    upper, fore = limbs - np.outer(limbs @ axis, axis)
    return float(np.linalg.norm(fore - upper) / (np.linalg.norm(upper) + np.linalg.norm(fore)))
