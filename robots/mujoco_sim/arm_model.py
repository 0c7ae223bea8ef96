"""Read an `ArmModel` off a MuJoCo scene. Only the robot's own bodies are read."""

import mujoco
import numpy as np
from numpy.typing import NDArray

from rpent_nb._util.arrays import Floats
from rpent_nb.robots.arm.model import ArmModel, Chain, Hull, box_corners
from rpent_nb.robots.mujoco_sim.scene import Scene

_FIRST_CHECKED_LINK = 2  # The links before this one stay over the base.
_SHOULDER = 1  # The index of the joint from which reach is measured.
_ELBOW_FROM_END = 4  # Three joints of the wrist follow the elbow.
_MIN_BEND_RAD = 0.36  # A straighter elbow may snap through, which is hard to undo.
_NO_LIMITS = (-1e3, 1e3)  # The range, in radians or metres, of a joint that has none.
_LINK_NAMES = ("wrist", "wrist", "forearm", "elbow")  # From the last link backward.


def read_arm_model(scene: Scene) -> ArmModel:
    """Return the kinematics and collision shapes of a scene's arm."""
    model, arm = scene.model, scene.arm
    joints = model.dof_jntid[arm.dofs]
    elbow = _find_elbow(model, joints)
    at_home, at_zero = _posed(scene, arm.home), _posed(scene, np.zeros(len(joints)))
    frames = _joint_frames(scene, at_zero, joints)
    chain = Chain(
        origins=np.concatenate([frames[:1], np.linalg.inv(frames[:-1]) @ frames[1:]]),
        axes=model.jnt_axis[joints].copy(),
        slides=model.jnt_type[joints] == mujoco.mjtJoint.mjJNT_SLIDE,
        limits=_limits(scene, at_home, joints, elbow),
        home=arm.home.copy(),
        mobility=_mobility(scene, at_home),
    )
    pads = [_vertices_in(frames[-1], model, at_zero, geom) for geom in scene.gripper.pads]
    pad, other_pad = sorted(pads, key=lambda points: -points[:, 1].mean())
    gap = pad[:, 1].min() - other_pad[:, 1].max()
    hulls = _hulls(model, at_zero, joints, frames, gap)
    fingers = [hull for hull in hulls if hull.finger]
    return ArmModel(
        chain,
        tuple(hulls),
        pad_half_width=float(np.ptp(pad[:, 0]) / 2),
        fingertip_z=max(float(hull.high[2]) for hull in fingers),
        palm_z=max(
            (float(hull.high[2]) for hull in hulls if hull.name == "palm"),
            default=min(float(hull.low[2]) for hull in fingers),
        ),
        gap_when_shut=scene.gripper.shut - float(np.ptp(pad[:, 1])),
        elbow=elbow,
    )


def _posed(scene: Scene, positions: Floats) -> mujoco.MjData:
    """Return new data with the arm's joints at some positions, and the bodies' poses computed."""
    data = mujoco.MjData(scene.model)
    data.qpos[scene.arm.qpos] = positions
    mujoco.mj_kinematics(scene.model, data)
    return data


def _find_elbow(model: mujoco.MjModel, joints: NDArray[np.int32]) -> int | None:
    """Return the elbow's index among an arm's joints. None if they are too few, or one slides."""
    elbow = len(joints) - _ELBOW_FROM_END
    if elbow > _SHOULDER and (model.jnt_type[joints] == mujoco.mjtJoint.mjJNT_HINGE).all():
        return elbow
    return None


def _joint_frames(scene: Scene, data: mujoco.MjData, joints: NDArray[np.int32]) -> Floats:
    """Return the world pose of each joint, and last of the end effector. Shape (n + 1, 4, 4)."""
    bodies = [*scene.model.jnt_bodyid[joints], scene.gripper.body]
    frames = np.tile(np.eye(4), (len(bodies), 1, 1))
    frames[:, :3, :3] = data.xmat[bodies].reshape(-1, 3, 3)
    frames[:, :3, 3] = [*data.xanchor[joints], data.site_xpos[scene.arm.site]]
    return frames


def _limits(
    scene: Scene, at_home: mujoco.MjData, joints: NDArray[np.int32], elbow: int | None
) -> Floats:
    """Return the joints' limits, with the elbow's narrowed to keep it bent. Shape (n, 2)."""
    model = scene.model
    limits = np.where(model.jnt_limited[joints, None], model.jnt_range[joints], _NO_LIMITS)
    if elbow is not None:
        home = scene.arm.home[elbow]
        straight = home + _angle_to_straighten(at_home, joints[[_SHOULDER, elbow, elbow + 2]])
        if straight > home:
            limits[elbow, 1] = min(limits[elbow, 1], straight - _MIN_BEND_RAD)
        else:
            limits[elbow, 0] = max(limits[elbow, 0], straight + _MIN_BEND_RAD)
    return limits


def _mobility(scene: Scene, data: mujoco.MjData) -> Floats:
    """Return the inverse of the arm's mass matrix, scaled to a least diagonal entry of 1."""
    model, dofs = scene.model, scene.arm.dofs
    mujoco.mj_comPos(model, data)
    mujoco.mj_crb(model, data)
    mass = np.zeros((model.nv, model.nv))
    mujoco.mj_fullM(model, mass, data.qM)
    mobility = np.linalg.inv(mass[np.ix_(dofs, dofs)])
    return mobility / np.diag(mobility).min()


def _hulls(
    model: mujoco.MjModel,
    data: mujoco.MjData,
    joints: NDArray[np.int32],
    frames: Floats,
    gap: float,
) -> list[Hull]:
    """Return the hulls of an arm's colliding geoms. In `data`, its pads are `gap` metres apart."""
    hulls, last_link = [], len(joints) - 1
    for geom in np.flatnonzero(model.geom_contype | model.geom_conaffinity).tolist():
        moved_by = _joints_above(model, model.geom_bodyid[geom])
        link = int(np.isin(joints, moved_by).sum()) - 1
        if link == last_link:
            points = _vertices_in(frames[-1], model, data, geom)
            if max(moved_by) == joints[-1]:  # No finger's joint moves it.
                hulls.append(Hull.around("palm", points))
            else:
                side = 1 if points[:, 1].mean() > 0 else -1
                hulls.append(Hull.around("finger", points - [0, side * gap / 2, 0], finger=side))
        elif link >= _FIRST_CHECKED_LINK:
            from_last = last_link - link
            name = _LINK_NAMES[from_last] if from_last < len(_LINK_NAMES) else "upper arm"
            hulls.append(Hull.around(name, _vertices_in(frames[link], model, data, geom), link))
    return hulls


def _vertices_in(frame: Floats, model: mujoco.MjModel, data: mujoco.MjData, geom: int) -> Floats:
    """Return a geom's vertices in a frame, which is given as a pose in the world."""
    rotated = _vertices(model, geom) @ data.geom_xmat[geom].reshape(3, 3).T
    return (rotated + data.geom_xpos[geom] - frame[:3, 3]) @ frame[:3, :3]


def _angle_to_straighten(data: mujoco.MjData, joints: NDArray[np.int32]) -> float:
    """Return the rotation of the elbow that puts the wrist furthest from the shoulder."""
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
