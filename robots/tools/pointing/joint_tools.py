"""The tools that work drawers, doors and knobs."""

from rpent_nb.robots.tools.base import CameraName, Pair, Step
from rpent_nb.robots.tools.pointing.base import Outcome, PointingToolBase
from rpent_nb.tools.definition import Number, tool_method


class JointOutcome(Outcome):
    """The output of a tool that works a drawer, a door or a knob.

    Attributes:
        moved_m: How far a drawer, or the part of a door that the hand was on, moved.
        turned_rad: How far a door or a knob turned.
        note: A doubt about a result that is `ok`.
    """

    moved_m: Number | None = None
    turned_rad: Number | None = None
    note: str | None = None


class JointTools(PointingToolBase):
    """Tools that move a part along its joint."""

    @tool_method
    def pull_open(
        self, point: Pair, camera: CameraName = "agentview", step: Step = -1
    ) -> JointOutcome:
        """Open a drawer or door as far as it goes.

        Args:
            point: [row, col] of its handle or front.
            camera: The image that point is in.
            step: That image is from after this many calls; -1 is now.
        """
        from rpent_nb.robots.tools.pointing.pulling import pull_open

        return self.attempt(
            JointOutcome, lambda arm: pull_open(arm, arm.sight.pointed(point, camera, step))
        )

    @tool_method
    def push_shut(
        self, point: Pair, camera: CameraName = "agentview", step: Step = -1
    ) -> JointOutcome:
        """Shut an open drawer or door.

        Args:
            point: [row, col] of its handle or front.
            camera: The image that point is in.
            step: That image is from after this many calls; -1 is now.
        """
        from rpent_nb.robots.tools.pointing.pushing import push_shut

        return self.attempt(
            JointOutcome, lambda arm: push_shut(arm, arm.sight.pointed(point, camera, step))
        )

    @tool_method
    def turn_on(
        self, point: Pair, camera: CameraName = "agentview", step: Step = -1
    ) -> JointOutcome:
        """Turn a knob on.

        Args:
            point: [row, col] of the knob.
            camera: The image that point is in.
            step: That image is from after this many calls; -1 is now.
        """
        from rpent_nb.robots.tools.pointing.knobs import ON_RAD, turn_knob

        return self.attempt(
            JointOutcome, lambda arm: turn_knob(arm, arm.sight.pointed(point, camera, step), ON_RAD)
        )

    @tool_method
    def turn_off(
        self, point: Pair, camera: CameraName = "agentview", step: Step = -1
    ) -> JointOutcome:
        """Turn a knob off.

        Args:
            point: [row, col] of the knob.
            camera: The image that point is in.
            step: That image is from after this many calls; -1 is now.
        """
        from rpent_nb.robots.tools.pointing.knobs import OFF_RAD, turn_knob

        return self.attempt(
            JointOutcome,
            lambda arm: turn_knob(arm, arm.sight.pointed(point, camera, step), OFF_RAD),
        )
