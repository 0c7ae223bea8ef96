"""The tools that pick an object up and put it down."""

from rpent_nb.robots.tools.base import CameraName, Pair, Step, Xyz
from rpent_nb.robots.tools.pointing.base import Outcome, PointingToolBase
from rpent_nb.tools.definition import Number, tool_method


class PutDownOutcome(Outcome):
    """The output of `put_down`.

    Attributes:
        placed_xyz: Where the middle of the object's base was let go, in world metres.
    """

    placed_xyz: list[Number] | None = None


class ObjectTools(PointingToolBase):
    """Tools that move a loose object."""

    @tool_method
    def pick_up(self, point: Pair, camera: CameraName = "agentview", step: Step = -1) -> Outcome:
        """Pick up the object at a pixel. It chooses the grasp, and retries a miss.

        Args:
            point: [row, col] of a pixel well inside the object.
            camera: The image that point is in.
            step: That image is from after this many calls; -1 is now.
        """
        from rpent_nb.robots.tools.pointing.picking import pick_up

        return self.attempt(
            Outcome, lambda arm: pick_up(arm, arm.sight.pointed(point, camera, step))
        )

    @tool_method
    def put_down(
        self,
        point: Pair | None = None,
        xyz: Xyz | None = None,
        camera: CameraName = "agentview",
        step: Step = -1,
    ) -> PutDownOutcome:
        """Put the held object on a surface, or in a container or compartment, turned to fit.

        Args:
            point: [row, col] of where the object goes.
            xyz: Or that place in world metres.
            camera: The image that point is in.
            step: That image is from after this many calls; -1 is now.
        """
        from rpent_nb.robots.tools.pointing.placing import put_down

        place = self.place_reader(point, xyz, camera, step)
        return self.attempt(PutDownOutcome, lambda arm: put_down(arm, *place(arm)))
