"""The tools that look at a place, and say whether it can be reached."""

from rpent_nb.robots.tools.base import CameraName, Pair, Step, Xyz
from rpent_nb.robots.tools.pointing.base import Outcome, PointingToolBase
from rpent_nb.tools.definition import tool_method


class ReachTools(PointingToolBase):
    """Tools that examine a place before the arm acts on it."""

    @tool_method
    def look_at(
        self,
        point: Pair | None = None,
        xyz: Xyz | None = None,
        camera: CameraName = "agentview",
        step: Step = -1,
    ) -> Outcome:
        """Bring the wrist camera to a close view of a place.

        Args:
            point: [row, col] of the place.
            xyz: Or that place in world metres.
            camera: The image that point is in.
            step: That image is from after this many calls; -1 is now.
        """
        from rpent_nb.robots.tools.pointing.inspecting import look_at

        place = self.place_reader(point, xyz, camera, step)
        return self.attempt(Outcome, lambda arm: look_at(arm, *place(arm)))

    @tool_method
    def check_reach(self, xyz: Xyz) -> Outcome:
        """Say whether the gripper can get to a place, and what is in the way. Nothing moves.

        Args:
            xyz: The place, in world metres.
        """
        return self.unfinished()
