"""Stock robosuite: what scenes are read from, and the reference for `rpent verify`."""

from pathlib import Path
from typing import Any
from unittest import mock
from xml.etree import ElementTree

from rpent_nb.robots.stock_package import import_quietly, seeded


def make_env(suite: str, model: str, *, cameras: bool = False) -> Any:
    """A new environment. It keeps its model, so Lift's cube has one size for all seeds."""
    robosuite = import_quietly("robosuite")
    sim = import_quietly("robosuite.utils.binding_utils").MjSim
    compile_xml = sim.from_xml_string
    with seeded(0), mock.patch.object(sim, "from_xml_string", lambda xml: compile_xml(_mend(xml))):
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


def _mend(xml: str) -> str:
    """MuJoCo 3 refuses the Sawyer, some of whose meshes are flat. They are only drawn."""
    root = ElementTree.fromstring(xml)
    for mesh in root.iter("mesh"):
        if "/sawyer/obj_meshes/" in Path(mesh.get("file", "")).as_posix():
            mesh.set("inertia", "shell")
    return ElementTree.tostring(root, "unicode")
