"""Finds in a history what each arm did: its holds, empty closures, stalls and touches."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import ArrayLike

from rpent_nb._util.arrays import Floats
from rpent_nb.diagnosis.history import ArmTrack, History

NEAR_M = 0.1
"""What happens farther than this from an object or a place was not aimed at it."""
SAME_SPOT_M = 0.03
"""A gripper that has moved less since a stall is still stuck there."""
HIGH_FALL_M = 0.12
"""A fall from this high is a drop, wherever it began and was aimed."""
MOVED_TRAVEL = 0.1
"""A drawer, door or knob that moves by this share of its travel was moved, and not just bumped."""
SETTLING_STEPS = 15
"""An object that is let go or hit has landed by then. It falls a metre in 9 steps at 20 Hz."""

_CHATTER_STEPS = 4  # A hold survives this long without contact, as a thin rim bounces between pads.
_BOUNCE_STEPS = 10  # Touches of one thing that are no further apart count as one.
_CARRIED_M = 0.03  # An object that moves less in the fingers was never really picked up.
_FALL_M = 0.05  # Letting go from higher up is a drop.
_SHUT_M = 0.004  # Fingers that are closer have nothing between them, unless they pinch it.
_CLOSING_STEPS = 5  # A shorter command to close only adjusts the gap.
_STALL_STEPS = 5  # The motion tools give up after 6 steps without progress.
_LAG_STEPS = 12  # An arm that turns may make no headway for this long.
_ARRIVED_M = 0.02  # A motion that stops this near its target was not blocked.
_PRESSING_M = 0.01  # A smaller command is only holding still, or arriving.
_STALLED_SHARE = 0.04  # Of the commanded distance. A free arm covers about a quarter in a step.
_DOWNWARD_COSINE = 0.8  # Within 37 degrees of straight down.
_YIELDING_M = 0.003  # What moves this far during a stall is giving way.
_YIELDING_TRAVEL = 0.02  # The same for a drawer, door or knob, as a share of its travel.
_AT_REST_M = 1e-5  # An object that moves less in one step is at rest.
_JUMP_M = 0.001  # One that then moves this far in the next step was struck.
_HAND_SPAN_M = 0.06  # How far the hand reaches sideways, from the point between its fingertips.


@dataclass(frozen=True)
class Hold:
    """A stretch of the timeline during which an object or a handle was in the fingers.

    Attributes:
        arm: The arm.
        name: The object or moving part.
        first: The position at which the fingers first pinched it.
        last: The last position at which they had it.
        ending: `opened`; `slipped`, if it left the closed fingers; or None if it is still held.
        carried: Whether it went along with the gripper, or is still held.
        landed: The position at which it had come to rest afterwards, or else the branch's end.
        fall: How many metres it fell until then.
        left_with: Another arm that went on holding it, if there was one.
    """

    arm: ArmTrack
    name: str
    first: int
    last: int
    ending: Literal["opened", "slipped"] | None
    carried: bool
    landed: int
    fall: float
    left_with: ArmTrack | None = None

    @property
    def is_drop(self) -> bool:
        """Whether the object was carried, and then slipped out or was let go from a height."""
        is_lost = self.ending == "slipped" or self.fall > _FALL_M
        return self.carried and is_lost and self.left_with is None


@dataclass(frozen=True)
class Miss:
    """A closing of the fingers that came away with nothing.

    Attributes:
        arm: The arm.
        first: The position at which they began to close.
        shut: The position at which they met, or lost the object.
        last: The last position before they opened again.
        nearest: The object or moving part that was nearest, if the scene has any.
        gap: Roughly how many metres away that was.
    """

    arm: ArmTrack
    first: int
    shut: int
    last: int
    nearest: str | None
    gap: float

    @property
    def is_deliberate(self) -> bool:
        """Whether the gripper had gone somewhere, and held still there to close."""
        path = self.arm.positions
        has_travelled = not has_stayed(path[: self.shut + 1])
        return has_travelled and has_stayed(path[self.first : self.shut + 1])

    @property
    def reach(self) -> float:
        """How many metres away its target can have been. It is less for fingers in transit."""
        return NEAR_M if self.is_deliberate else SAME_SPOT_M

    @property
    def target(self) -> str | None:
        """What it seems to have been aimed at, if anything."""
        return self.nearest if self.gap < self.reach else None


@dataclass(frozen=True)
class Stall:
    """A stretch during which an arm was told to move, and did not.

    Attributes:
        arm: The arm.
        first: Its first position.
        last: Its last position.
        held: What was in the fingers, if anything.
        obstacles: What the arm or that object touched. Empty if the arm was at its limit.
        is_downward: Whether it was pressing down.
    """

    arm: ArmTrack
    first: int
    last: int
    held: str | None
    obstacles: tuple[str, ...]
    is_downward: bool

    @property
    def onset(self) -> int:
        """A position early in it, but clear of the last steps of any call before."""
        return min(self.first + _STALL_STEPS // 2, self.last)


@dataclass(frozen=True)
class Touch:
    """A stretch during which an arm, or the object `held` in it, touched the thing `name`."""

    arm: ArmTrack
    name: str
    first: int
    last: int
    held: str | None = None


class Motions:
    """What all the arms did along a branch. Each list is in order of time.

    Attributes:
        holds: Every `Hold`.
        misses: Every `Miss`.
        stalls: Every `Stall`.
        touches: Every `Touch`.
    """

    def __init__(self, history: History) -> None:
        self.holds: list[Hold] = []
        self.misses: list[Miss] = []
        self.stalls: list[Stall] = []
        self.touches: list[Touch] = []
        for arm in history.arms:
            holds = list(_holds(history, arm))
            self.holds += holds
            self.misses += _misses(history, arm, holds)
            self.stalls += _stalls(history, arm, holds)
            self.touches += _touches(history, arm, holds)
        self.holds = [
            replace(hold, left_with=_other_holder(hold, self.holds)) for hold in self.holds
        ]
        for found in (self.holds, self.misses, self.stalls, self.touches):
            found.sort(key=lambda stretch: stretch.first)


def _stretches(positions: Iterable[int], max_gap: int = 0) -> list[tuple[int, int]]:
    """Group rising positions into (first, last) pairs, across gaps of up to `max_gap`."""
    found: list[tuple[int, int]] = []
    for position in positions:
        if found and position - found[-1][1] <= max_gap + 1:
            found[-1] = found[-1][0], position
        else:
            found.append((position, position))
    return found


def has_stayed(path: Floats) -> bool:
    """Return whether a gripper's positions, shape (count, 3), are all at one spot."""
    return bool(np.ptp(path, axis=0).max() < SAME_SPOT_M)


def _where(flags: ArrayLike) -> list[int]:
    return [int(position) for position in np.flatnonzero(flags)]


def _holds(history: History, arm: ArmTrack) -> Iterator[Hold]:
    first = 0
    while first <= history.end:
        if (name := arm.pinched[first]) not in history.centres or name is None:
            first += 1
            continue
        last = position = first
        while position < history.end and arm.commands[position + 1] >= 0:
            position += 1
            if arm.pinched[position] == name or _hangs(history, arm, name, position):
                last = position
            elif position - last > _CHATTER_STEPS and not _rides(
                history, arm, name, last, position
            ):
                break
        yield _hold(history, arm, name, first, last, lost_at=position)
        first = max(last, position - 1) + 1


def _hangs(history: History, arm: ArmTrack, name: str, position: int) -> bool:
    """Return whether a loose object touches the arm and nothing else."""
    is_on_arm = name in history.loose and name in arm.touching[position]
    return is_on_arm and not history.neighbours(name, position)


def _rides(history: History, arm: ArmTrack, name: str, first: int, last: int) -> bool:
    """Return whether an object has kept its distance from the fingertips."""
    offsets = history.centres[name][[first, last]] - arm.positions[[first, last]]
    return bool(np.linalg.norm(offsets[1] - offsets[0]) < _CARRIED_M / 2)


def _hold(history: History, arm: ArmTrack, name: str, first: int, last: int, lost_at: int) -> Hold:
    """Describe a hold whose last pinch was at `last`, and which was over by `lost_at`."""
    ending: Literal["opened", "slipped"] | None = "slipped"
    if _rides(history, arm, name, last, lost_at):
        last, ending = lost_at, None if lost_at == history.end else "opened"
    freed = last  # Fingers take some steps to open, and a wide object may stay wedged in them.
    while freed < history.end and _hangs(history, arm, name, freed + 1):
        freed += 1
    landed = min(freed + SETTLING_STEPS, history.end)
    heights = history.centres[name][last : landed + 1, 2]
    fall = float(heights[0] - heights.min())
    if history.neighbours(name, last) and fall < HIGH_FALL_M:  # It stood, and only tipped over.
        fall = 0.0
    has_moved = history.shift(name, first, last) > _CARRIED_M
    has_turned = bool(np.ptp(history.travel[name][first : last + 1]) > MOVED_TRAVEL)
    return Hold(arm, name, first, last, ending, not ending or has_moved or has_turned, landed, fall)


def _other_holder(hold: Hold, holds: Iterable[Hold]) -> ArmTrack | None:
    """Return another arm that had a hold's object when it ended, and kept it for a while."""
    for other in holds:
        is_shared = other.arm is not hold.arm and other.name == hold.name
        outlasts = other.ending is None or other.last > hold.last + _CHATTER_STEPS
        if hold.ending and is_shared and other.first <= hold.last and outlasts:
            return other.arm
    return None


def _misses(history: History, arm: ArmTrack, holds: list[Hold]) -> Iterator[Miss]:
    for first, last in _stretches(_where(arm.commands > 0)):
        during = [hold for hold in holds if hold.first <= last and hold.last >= first]
        if any(hold.carried or hold.ending == "opened" for hold in during):
            continue
        if during:
            yield Miss(arm, first, during[0].last, last, during[0].name, 0.0)
        elif (shut := _closed_at(arm, first, last)) is not None:
            gaps = {
                name: min(history.gap(name, arm.positions[at], at) for at in (first, shut))
                for name in history.centres
            }
            nearest = min(gaps, key=gaps.__getitem__, default=None)
            yield Miss(arm, first, shut, last, nearest, gaps[nearest] if nearest else np.inf)


def _closed_at(arm: ArmTrack, first: int, last: int) -> int | None:
    """Return when closing fingers met or gave up, or None if they only narrowed their gap."""
    if arm.openings[max(first - 1, 0)] < _SHUT_M:
        return None
    if shut := _where(arm.openings[first : last + 1] < _SHUT_M):
        return first + shut[0]
    reopens = (arm.commands[last + 1 : last + 2] < 0).any()
    return last if reopens and last - first + 1 >= _CLOSING_STEPS else None


def _stalls(history: History, arm: ArmTrack, holds: list[Hold]) -> Iterator[Stall]:
    reported = _reported_stalls(history, arm)
    starts = {*_stuck_windows(arm), *(max(last - _STALL_STEPS, 0) for last in reported)}
    for first, start_of_last in _stretches(sorted(starts), _STALL_STEPS):
        last = min(start_of_last + _STALL_STEPS, history.end)
        held = next((hold.name for hold in holds if hold.first <= last <= hold.last), None)
        late = range(start_of_last + 1, last + 1)
        touched = {name for at in late for name in arm.touching[at]}
        if held:
            touched |= {name for at in late for name in history.neighbours(held, at)}
        resisting = touched - {held} if held in history.loose else touched
        is_stuck = not any(_yields(history, name, start_of_last, last) for name in resisting)
        is_reported = any(first <= end <= last for end in reported)
        if is_reported or (is_stuck and (resisting or _is_at_limit(history, arm, first, last))):
            lead = arm.leads[last]
            is_downward = bool(-lead[2] > _DOWNWARD_COSINE * np.linalg.norm(lead))
            yield Stall(arm, first + 1, last, held, tuple(sorted(touched - {held})), is_downward)


def _reported_stalls(history: History, arm: ArmTrack) -> list[int]:
    """Return where a motion tool gave up well short of its target, while this arm pressed on.

    A tool also notices an arm that slides or swings, and gets no nearer.
    """
    found = []
    for n, call in enumerate(history.calls, 1):
        data, end = call.result.data, history.end_of_call(n)
        is_nearly_there = isinstance(error := data.get("error_m"), float) and error < _ARRIVED_M
        is_pressing = call.moved and np.linalg.norm(arm.leads[end]) > _PRESSING_M / 2
        if data.get("stopped_by") == "stalled" and is_pressing and not is_nearly_there:
            found.append(end)
    return found


def _stuck_windows(arm: ArmTrack) -> list[int]:
    """Return each position after which the arm is steadily told to move, and hardly does."""
    leads = arm.leads[1:]
    if len(leads) < _STALL_STEPS:
        return []
    asked = np.linalg.norm(leads, axis=1)
    gained = (np.diff(arm.positions, axis=0) * leads).sum(axis=1) / np.maximum(asked, 1e-9)
    asked_in, gained_in = sliding_window_view([asked, gained], _STALL_STEPS, axis=1)
    mean_lead = sliding_window_view(leads, _STALL_STEPS, axis=0).mean(axis=2)
    is_pressing = np.minimum(asked_in.min(axis=1), np.linalg.norm(mean_lead, axis=1)) > _PRESSING_M
    return _where(is_pressing & (gained_in.sum(axis=1) < _STALLED_SHARE * asked_in.sum(axis=1)))


def _is_at_limit(history: History, arm: ArmTrack, first: int, last: int) -> bool:
    """Return whether a stall in free space is a limit, and not the lag of an arm that turns."""
    n = history.call_at[last]
    if history.calls[n - 1].result.data.get("arrived") or last - first <= _LAG_STEPS:
        return False
    return has_stayed(arm.positions[last : history.end_of_call(n) + 1])


def _yields(history: History, name: str, first: int, last: int) -> bool:
    """Return whether something moves between two positions, so that it is pushed along."""
    if name in history.outline.parts:
        return bool(
            abs(history.travel[name][last] - history.travel[name][first]) > _YIELDING_TRAVEL
        )
    return history.shift(name, first, last) > _YIELDING_M


def _touches(history: History, arm: ArmTrack, holds: list[Hold]) -> Iterator[Touch]:
    positions: dict[tuple[str, str | None], list[int]] = {}
    for position, names in enumerate(arm.touching):
        for name in sorted(names):
            positions.setdefault((name, None), []).append(position)
    for hold in (hold for hold in holds if hold.name in history.loose):
        for position in range(hold.first, hold.last + 1):
            for name in sorted(history.neighbours(hold.name, position)):
                positions.setdefault((name, hold.name), []).append(position)
    for name in history.loose:
        positions.setdefault((name, None), []).extend(_taps(history, arm, name))
    for (name, held), found in positions.items():
        for first, last in _stretches(sorted(found), _BOUNCE_STEPS):
            yield Touch(arm, name, first, last, held)


def _taps(history: History, arm: ArmTrack, name: str) -> Iterator[int]:
    """Yield when an object at rest jumps beside the gripper, with nothing else to explain it.

    A quick tap is over between two recorded states, so neither shows the contact.
    """
    speeds = np.linalg.norm(np.diff(history.centres[name], axis=0), axis=1)
    for index in _where((speeds[:-1] < _AT_REST_M) & (speeds[1:] > _JUMP_M)):
        at = index + 2
        is_alone = history.neighbours(name, at) <= history.neighbours(name, at - 1)
        is_step = history.step_at[at] > history.step_at[at - 1]
        if is_step and is_alone and history.gap(name, arm.positions[at], at) < _HAND_SPAN_M:
            yield at
