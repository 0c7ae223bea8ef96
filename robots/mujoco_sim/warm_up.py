"""Have numba load the simulator's machine code, or compile it, before a scene is there to run."""

import functools

import mujoco
import numpy as np

from rpent_nb.robots.mujoco_sim.scene import Arm

_AXES = ("1 0 0", "0 1 0", "0 0 1") * 2 + ("1 0 0",)  # Six joints of an arm, and a finger's.


@functools.cache
def load_compiled_code() -> None:
    """Take one step of a tiny arm, and cull the faces of an empty mesh.

    It imports numba and SciPy, so run it beside work that imports neither.
    """
    from rpent_nb.robots.mujoco_sim.physics.controller import OscController, StepTiming
    from rpent_nb.robots.mujoco_sim.render import face_culling

    names = [f"joint{index}" for index in range(len(_AXES))]
    bodies = '<site name="tip"/>'
    for name, axis in zip(names, _AXES, strict=True):
        geom = '<geom size=".02" contype="0" conaffinity="0"/>'
        bodies = f'<body pos=".1 .1 .1"><joint name="{name}" axis="{axis}"/>{geom}{bodies}</body>'
    motors = "".join(f'<motor name="{name}" joint="{name}" ctrlrange="-1 1"/>' for name in names)
    model = mujoco.MjModel.from_xml_string(
        f"<mujoco><worldbody>{bodies}</worldbody><actuator>{motors}</actuator></mujoco>"
    )
    arm = Arm.of(model, "tip", names[1:], {names[0]: 0.01}, np.zeros(len(names) - 1))
    timing = StepTiming(model.opt.timestep, arm.substeps, model.opt.integrator)
    controller = OscController(model, mujoco.MjData(model), arm, timing)
    controller.reset(arm.home)
    controller.step(np.zeros(7))
    face_culling.load_compiled_code()
