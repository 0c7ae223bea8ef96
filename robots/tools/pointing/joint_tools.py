"""The tools that work drawers, doors and knobs."""

from rpent_nb.robots.tools.base import CameraName, Pair, Step
from rpent_nb.robots.tools.pointing.base import Outcome, PointingToolBase
from rpent_nb.tools.definition import tool_method


class JointTools(PointingToolBase):
    """Tools that move a part along its joint."""

    @tool_method
    def pull_open(self, point: Pair, camera: CameraName = "agentview", step: Step = -1) -> Outcome:
        """Open a drawer or door as far as it goes.

        Args:
            point: [row, col] of its handle or front.
            camera: The image that point is in.
            step: That image is from after this many calls; -1 is now.
        """
        return self.unfinished()

    @tool_method
    def push_shut(self, point: Pair, camera: CameraName = "agentview", step: Step = -1) -> Outcome:
        """Shut an open drawer or door.

        Args:
            point: [row, col] of its handle or front.
            camera: The image that point is in.
            step: That image is from after this many calls; -1 is now.
        """
        return self.unfinished()

    @tool_method
    def turn_on(self, point: Pair, camera: CameraName = "agentview", step: Step = -1) -> Outcome:
        """Turn a knob on.

        Args:
            point: [row, col] of the knob.
            camera: The image that point is in.
            step: That image is from after this many calls; -1 is now.
        """
        return self.unfinished()

    @tool_method
    def turn_off(self, point: Pair, camera: CameraName = "agentview", step: Step = -1) -> Outcome:
        """Turn a knob off.

        Args:
            point: [row, col] of the knob.
            camera: The image that point is in.
            step: That image is from after this many calls; -1 is now.
        """
        return self.unfinished()
