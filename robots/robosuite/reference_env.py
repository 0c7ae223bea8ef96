"""Stock robosuite: what scenes are read from, and the reference for `rpent verify`."""

from pathlib import Path
from typing import Any
from unittest import mock
from xml.etree import ElementTree

from rpent_nb.robots.robosuite_common.package import import_quietly, seeded


def make_env(suite: str, model: str, *, cameras: bool = False) -> Any:
    """A new environment. It keeps its model, so Lift's cube has one size for all seeds."""
    robosuite = import_quietly("robosuite")
    sim = import_quietly("robosuite.utils.binding_utils").MjSim
    compile_xml, mend = sim.from_xml_string, _mend_sawyer if model == "Sawyer" else str
    with seeded(0), mock.patch.object(sim, "from_xml_string", lambda xml: compile_xml(mend(xml))):
        return robosuite.make(
            suite,
            robots=model,
            controller_configs=robosuite.load_controller_config(default_controller="OSC_POSE"),
            has_offscreen_renderer=cameras,
            use_camera_obs=False,
            ignore_done=True,
            hard_reset=False,
        )


def start(suite: str, model: str, seed: int, *, cameras: bool = False) -> Any:
    """A new environment in an episode's initial state, before the settling steps."""
    env = make_env(suite, model, cameras=cameras)
    with seeded(seed):
        env.reset()
    return env


def _mend_sawyer(xml: str) -> str:
    """MuJoCo 3 refuses its flat meshes, which are only drawn, and its base jams its first joint."""
    root = ElementTree.fromstring(xml)
    for mesh in root.iter("mesh"):
        if "/sawyer/obj_meshes/" in Path(mesh.get("file", "")).as_posix():
            mesh.set("inertia", "shell")
    bodies = {"body1": "robot0_right_arm_base_link", "body2": "robot0_right_l0"}
    ElementTree.SubElement(ElementTree.SubElement(root, "contact"), "exclude", bodies)
    return ElementTree.tostring(root, "unicode")
