"""The tools that look at a place, and say whether it can be reached."""

from rpent_nb.robots.tools.base import Angle, CameraName, OneArmOutput, Pair, Step, Xyz
from rpent_nb.robots.tools.pointing.base import Outcome, PointingToolBase
from rpent_nb.robots.tools.skills.base import Tilt
from rpent_nb.tools.definition import Number, tool_method


class Reach(OneArmOutput):
    """The output of `check_reach`.

    Attributes:
        ok: Whether there is a free path to the place.
        problem: If not, what is in the way.
        obstacle_xyz: The point of the scene that the robot would touch, if that is why.
        heading: A heading with which the gripper gets there, in radians from +x toward +y.
        clearance_m: The distance from the robot to the nearest thing there, up to 0.03.
    """

    ok: bool
    problem: str | None = None
    obstacle_xyz: list[Number] | None = None
    heading: Number | None = None
    clearance_m: Number | None = None

    def summary_line(self) -> str:
        return "within reach" if self.ok else ""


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
    def check_reach(self, xyz: Xyz, heading: Angle | None = None, tilt: Tilt = 0) -> Reach:
        """Say whether the gripper can get to a place, and what is in the way. Nothing moves.

        Args:
            xyz: For the point between the fingertips, in world metres.
            heading: Where the hand faces, from +x toward +y. By default, any way.
            tilt: From straight down, toward heading.
        """
        from rpent_nb.robots.tools.pointing.inspecting import check_reach
        from rpent_nb.robots.tools.pointing.manipulator import Manipulator

        return Reach(**check_reach(Manipulator(self), self.position(xyz), heading, tilt))
