"""Read an `ArmModel` off a MuJoCo scene. Only the robot's own bodies are read."""

import mujoco
import numpy as np
from numpy.typing import NDArray

from rpent_nb._util.arrays import Floats
from rpent_nb.robots.arm.model import ArmModel, Chain, Hull, box_corners
from rpent_nb.robots.mujoco_sim.scene import Scene

_FIRST_CHECKED_LINK = 2  # The links before this one stay over the base.
_ELBOW_FROM_END = 4  # Three joints of the wrist follow the elbow.
_MIN_BEND_RAD = (
    0.36  # An elbow that straightens may snap through, and the controller can't undo that.
)
_LINK_NAMES = ("wrist", "wrist", "forearm", "elbow")  # From the last link backward.


def read_arm_model(scene: Scene) -> ArmModel:
    """Return the kinematics and collision shapes of a scene's arm."""
    model, arm = scene.model, scene.arm
    joints = model.dof_jntid[arm.dofs]
    data = mujoco.MjData(model)
    data.qpos[arm.qpos] = arm.home
    mujoco.mj_kinematics(model, data)
    mujoco.mj_comPos(model, data)
    mujoco.mj_crb(model, data)
    mass = np.zeros((model.nv, model.nv))
    mujoco.mj_fullM(model, mass, data.qM)
    mobility = np.linalg.inv(mass[np.ix_(arm.dofs, arm.dofs)])

    limits = np.where(model.jnt_limited[joints, None], model.jnt_range[joints], [-1e3, 1e3])
    elbow = len(joints) - _ELBOW_FROM_END
    has_elbow = elbow > 1 and (model.jnt_type[joints] == mujoco.mjtJoint.mjJNT_HINGE).all()
    if has_elbow:
        straight = arm.home[elbow] + _angle_to_straighten(data, joints[[1, elbow, elbow + 2]])
        if straight > arm.home[elbow]:
            limits[elbow, 1] = min(limits[elbow, 1], straight - _MIN_BEND_RAD)
        else:
            limits[elbow, 0] = max(limits[elbow, 0], straight + _MIN_BEND_RAD)

    data.qpos[arm.qpos] = 0
    mujoco.mj_kinematics(model, data)
    frames = np.tile(np.eye(4), (len(joints) + 1, 1, 1))
    frames[:, :3, :3] = data.xmat[[*model.jnt_bodyid[joints], scene.gripper.body]].reshape(-1, 3, 3)
    frames[:, :3, 3] = [*data.xanchor[joints], data.site_xpos[arm.site]]
    chain = Chain(
        origins=np.concatenate([frames[:1], np.linalg.inv(frames[:-1]) @ frames[1:]]),
        axes=model.jnt_axis[joints].copy(),
        slides=model.jnt_type[joints] == mujoco.mjtJoint.mjJNT_SLIDE,
        limits=limits,
        home=arm.home.copy(),
        mobility=mobility / np.diag(mobility).min(),
    )

    def vertices(geom: int, link: int) -> Floats:
        in_world = _vertices(model, geom) @ data.geom_xmat[geom].reshape(3, 3).T
        return (in_world + data.geom_xpos[geom] - frames[link, :3, 3]) @ frames[link, :3, :3]

    pad, other_pad = sorted(
        (vertices(geom, -1) for geom in scene.gripper.pads), key=lambda points: -points[:, 1].mean()
    )
    gap = pad[:, 1].min() - other_pad[:, 1].max()
    hulls = []
    for geom in np.flatnonzero(model.geom_contype | model.geom_conaffinity):
        moved_by = _joints_above(model, model.geom_bodyid[geom])
        link = int(np.isin(joints, moved_by).sum()) - 1
        if link == len(joints) - 1:
            points = vertices(geom, -1)
            if len(moved_by) == len(joints):
                hulls.append(Hull.around("palm", points))
            else:
                side = 1 if points[:, 1].mean() > 0 else -1
                hulls.append(Hull.around("finger", points - [0, side * gap / 2, 0], finger=side))
        elif link >= _FIRST_CHECKED_LINK:
            from_last = len(joints) - 1 - link
            name = _LINK_NAMES[from_last] if from_last < len(_LINK_NAMES) else "upper arm"
            hulls.append(Hull.around(name, vertices(geom, link), link))
    return ArmModel(
        chain,
        tuple(hulls),
        pad_half_width=float(np.ptp(pad[:, 0]) / 2),
        fingertip_z=max(float(hull.high[2]) for hull in hulls if hull.finger),
        palm_z=max(
            (float(hull.high[2]) for hull in hulls if hull.name == "palm"),
            default=min(float(hull.low[2]) for hull in hulls if hull.finger),
        ),
        gap_when_shut=scene.gripper.shut - float(np.ptp(pad[:, 1])),
        elbow=elbow if has_elbow else None,
    )


def _angle_to_straighten(data: mujoco.MjData, joints: NDArray[np.int32]) -> float:
    """Return the turn of the elbow that puts the wrist furthest from the shoulder."""
    shoulder, elbow, wrist = data.xanchor[joints]
    axis = data.xaxis[joints[1]]
    upper, fore = (limb - axis * (limb @ axis) for limb in (elbow - shoulder, wrist - elbow))
    return float(np.arctan2(np.cross(fore, upper) @ axis, fore @ upper))


def _joints_above(model: mujoco.MjModel, body: int) -> list[int]:
    """Return the ids of the joints that move a body."""
    joints: list[int] = []
    while body:
        first = model.body_jntadr[body]
        joints += range(first, first + model.body_jntnum[body])
        body = model.body_parentid[body]
    return joints


def _vertices(model: mujoco.MjModel, geom: int) -> Floats:
    """Return a mesh's vertices, or the corners of any other geom's box, in the geom's frame."""
    if model.geom_type[geom] == mujoco.mjtGeom.mjGEOM_MESH:
        mesh = model.geom_dataid[geom]
        first = model.mesh_vertadr[mesh]
        return np.array(model.mesh_vert[first : first + model.mesh_vertnum[mesh]], float)
    centre, half = np.split(model.geom_aabb[geom], 2)
    return box_corners(centre - half, centre + half)
