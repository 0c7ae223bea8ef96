"""`KitchenOutline`: what RoboCasa's process says about a scene, and the `Scene` made from that."""

from typing import TYPE_CHECKING, Literal

import numpy as np

from rpent_nb._util.arrays import Floats
from rpent_nb.robots.arm.omron import KITCHEN_CAMERAS
from rpent_nb.robots.mujoco_sim.scene import Arm, Gripper, Layout, Scene, subtree
from rpent_nb.robots.remote.replies import ServerReply

if TYPE_CHECKING:
    import mujoco

MOUNT_SITE = "mobilebase0_center"
"""The site on which the arm is mounted, whose pose RoboCasa reports as the base's."""
TORSO_JOINT = "mobilebase0_joint_torso_height"

CAMERAS = tuple(KITCHEN_CAMERAS)
_NAVVIEW_POSITION_M = (-0.75, 0, 1.2)  # From the mount: behind the arm, and above it.
_NAVVIEW_DOWN_RAD = 0.8
_NAVVIEW_FOVY_DEG = 95
_SHUT_M, _WIDEST_M = 0.007, 0.078  # `Gripper.shut` and `Gripper.widest` of the Panda's hand.


class KitchenGoal(ServerReply):
    """What a drawer, door or pick-and-place task asks for. RoboCasa's code alone judges it.

    Attributes:
        kind: What is to be done.
        fixture: The cabinet or appliance to open, to shut, or to put the item in or on.
        joints: Those of its drawer or doors, by their names in the model.
        travel: For a drawer, the metres at which it counts as fully open.
        item: The object to move.
        container: The object to put it on, if the place is no fixture.
        regions: The spaces inside the fixture, each as a corner and the three next to that.
    """

    kind: Literal["open", "shut", "place"]
    fixture: str | None = None
    joints: tuple[str, ...] = ()
    travel: float | None = None
    item: str | None = None
    container: str | None = None
    regions: tuple[list[list[float]], ...] = ()


class KitchenOutline(ServerReply):
    """One scene of a task, in the names of its model.

    Attributes:
        instruction: What the robot is asked to do.
        layout: The number of the kitchen's floor plan.
        style: The number of its style.
        counter_height: The height of its counters, in metres.
        site: The end effector's site.
        hand: The gripper's body.
        pads: The fingers' pads.
        motors: The arm's actuators.
        fingers: The gripper's actuators.
        home: The joint positions toward which the controller pulls the arm.
        objects: The root body of each loose object, by the object's name.
        fixtures: The same for each wall, counter, cabinet and appliance.
        goal: The goal, for the kinds of task that the oracle and a diagnosis understand.
        check_source: The source of the task's check of success.
    """

    instruction: str
    layout: int
    style: int
    counter_height: float
    site: str
    hand: str
    pads: tuple[str, str]
    motors: list[str]
    fingers: list[str]
    home: list[float]
    objects: dict[str, str]
    fixtures: dict[str, str]
    goal: KitchenGoal | None
    check_source: str = ""


class _RemoteRules:
    """The `Rules` of a scene that is only drawn and measured here."""

    def layout(self, seed: int) -> Layout:
        raise NotImplementedError("RoboCasa's process places the objects.")

    def solved(self, data: "mujoco.MjData") -> bool:
        raise NotImplementedError("RoboCasa's process judges the goal.")


def kitchen_scene(model: "mujoco.MjModel", outline: KitchenOutline, mount: Floats) -> Scene:
    """Return a kitchen as a `Scene`, and aim the model's spare camera as `navview`.

    Args:
        model: RoboCasa's compiled model.
        outline: Its description.
        mount: Where the arm is mounted at the start, in world metres.
    """
    _aim_navview(model)
    fingers = dict.fromkeys(outline.fingers, 0.0)  # RoboCasa's own controller moves them.
    left, right = (model.geom(name).id for name in outline.pads)
    return Scene(
        model=model,
        rules=_RemoteRules(),
        arm=Arm.of(model, outline.site, outline.motors, fingers, outline.home),
        gripper=Gripper(model.body(outline.hand).id, (left, right), _SHUT_M, _WIDEST_M),
        base=mount,
        surface_z=outline.counter_height,
        cameras={name: model.camera(own).id for name, own in KITCHEN_CAMERAS.items()},
        objects=_objects(model, outline),
    )


def _aim_navview(model: "mujoco.MjModel") -> None:
    import mujoco

    camera = model.camera(KITCHEN_CAMERAS["navview"])
    forward = np.array([np.cos(_NAVVIEW_DOWN_RAD), 0, -np.sin(_NAVVIEW_DOWN_RAD)])
    right = np.array([0.0, -1, 0])
    mujoco.mju_mat2Quat(
        camera.quat, np.column_stack([right, np.cross(right, forward), -forward]).ravel()
    )
    camera.pos, camera.fovy = _NAVVIEW_POSITION_M, _NAVVIEW_FOVY_DEG


def _objects(model: "mujoco.MjModel", outline: KitchenOutline) -> dict[str, tuple[int, ...]]:
    """Return the bodies of each object and fixture, and of each drawer, door and knob on those."""
    ids = {model.body(body).name: body for body in range(model.nbody)}
    roots = (outline.objects | outline.fixtures).items()
    wholes = {name: subtree(model, ids[root]) for name, root in roots if root in ids}
    parts = {
        model.body(body).name: subtree(model, body)
        for name, bodies in wholes.items()
        if name in outline.fixtures
        for body in bodies[1:]
        if model.body_jntnum[body]
    }
    return wholes | parts
