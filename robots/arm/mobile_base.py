"""The optional capabilities of an arm that rides on wheels, and on a lifting torso."""

from typing import Protocol, runtime_checkable

from rpent_nb._util.arrays import Floats


@runtime_checkable
class MobileArm(Protocol):
    """An arm on a base that can drive in any direction, and turn.

    Its `spec` follows the base, and its `action` still takes offsets in the world frame.
    """

    def base_pose(self, state: Floats | None = None) -> Floats:
        """Return the base's x and y in world metres, and its heading in radians from +x toward +y.

        Args:
            state: A state from `Env.reset` or `Env.step`. None means now.
        """

    def base_action(self, forward: float, lateral: float, turn: float, grip: float) -> Floats:
        """Build an action that drives the base, while the arm keeps its pose on it.

        Args:
            forward: The share of the top speed, from -1 to 1.
            lateral: The same, toward the robot's left.
            turn: The same, anticlockwise seen from above.
            grip: -1 opens the fingers, +1 closes them, and 0 leaves them where they are.
        """


@runtime_checkable
class HasTorso(Protocol):
    """An arm whose mount can rise."""

    @property
    def torso_travel(self) -> float:
        """How far it can rise, in metres."""

    def torso_height(self, state: Floats | None = None) -> float:
        """Return how far it has risen, in metres. `state` is as for `MobileArm.base_pose`."""

    def torso_action(self, speed: float, grip: float) -> Floats:
        """Build an action that raises it at a share of its top speed, from -1 to 1."""
