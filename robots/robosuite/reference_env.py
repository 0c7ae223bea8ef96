"""The reference robosuite environment: the source of scenes, and the judge in `rpent verify`."""

from pathlib import Path
from typing import Any
from unittest import mock
from xml.etree import ElementTree

from rpent_nb.robots.robosuite.two_arms.suites import TWO_ARM_SUITES
from rpent_nb.robots.robosuite_common.package import import_quietly, seeded


def make_env(suite: str, model: str, *, cameras: bool = False) -> Any:
    """Create a robosuite environment under OSC_POSE control.

    It keeps its model across resets, so Lift's cube has one size for all seeds, and so has
    TwoArmHandover's hammer. A suite for two arms gets two of the model, which face each other.

    Args:
        suite: The environment's name, such as "Lift".
        model: The arm's name, such as "Panda".
        cameras: Whether it gets an offscreen renderer.
    """
    robosuite = import_quietly("robosuite")
    sim = import_quietly("robosuite.utils.binding_utils").MjSim
    compile_xml = sim.from_xml_string
    robots = [model] * (2 if suite in TWO_ARM_SUITES else 1)

    def compile_fixed_xml(xml: str) -> Any:
        return compile_xml(_fix_sawyer_xml(xml, len(robots)) if model == "Sawyer" else xml)

    with seeded(0), mock.patch.object(sim, "from_xml_string", compile_fixed_xml):
        return robosuite.make(
            suite,
            robots=robots,
            controller_configs=robosuite.load_controller_config(default_controller="OSC_POSE"),
            has_offscreen_renderer=cameras,
            use_camera_obs=False,
            ignore_done=True,
            hard_reset=False,
        )


def start(suite: str, model: str, seed: int, *, cameras: bool = False) -> Any:
    """Create an environment in an episode's initial state, before the settling steps."""
    env = make_env(suite, model, cameras=cameras)
    with seeded(seed):
        env.reset()
    return env


def _fix_sawyer_xml(xml: str, count: int) -> str:
    """Fix two faults of the Sawyer's model, in a scene that has `count` Sawyers.

    MuJoCo 3 rejects its flat meshes, which are only visual, and its base collides with its first
    link, which jams that joint.
    """
    root = ElementTree.fromstring(xml)
    for mesh in root.iter("mesh"):
        if "/sawyer/obj_meshes/" in Path(mesh.get("file", "")).as_posix():
            mesh.set("inertia", "shell")
    contact = ElementTree.SubElement(root, "contact")
    for n in range(count):
        bodies = {"body1": f"robot{n}_right_arm_base_link", "body2": f"robot{n}_right_l0"}
        ElementTree.SubElement(contact, "exclude", bodies)
    return ElementTree.tostring(root, "unicode")
