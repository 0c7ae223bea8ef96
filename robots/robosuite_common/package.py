"""Import, seed and fingerprint the `robosuite` package, on which LIBERO is also built.

Importing this module loads no simulator.
"""

import contextlib
import importlib
import importlib.util
import os
import platform
import sys
import threading
import types
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from types import MappingProxyType
from typing import Any
from unittest import mock

import numpy as np

from rpent_nb._util.arrays import Floats
from rpent_nb._util.threads import meanwhile
from rpent_nb._util.versions import version
from rpent_nb.env.interface import Edits
from rpent_nb.env.perturbation import apply_edits
from rpent_nb.env.robot import ReplayResult
from rpent_nb.env.scene_inputs import file_stamps
from rpent_nb.errors import SetupError, format_error
from rpent_nb.robots.mujoco_sim import setup
from rpent_nb.robots.mujoco_sim.render import gl_backend
from rpent_nb.robots.robosuite_common import installation

DISTRIBUTIONS = ("robosuite", "mujoco", "numpy")

_ROBOSUITE_SERIES = "1.4."
_global_rng_lock = threading.RLock()


def import_quietly(name: str) -> Any:
    """Import robosuite, or a module that imports it, without its warnings and its log file.

    Raises:
        SetupError: If the import fails, no OpenGL backend works, or robosuite is not 1.4.
    """
    setup.prepare()
    # Without this module robosuite prints three warnings and opens a log file in /tmp, which
    # fails when another user owns that file.
    if not (_folder() / "macros_private.py").exists():
        sys.modules.setdefault("robosuite.macros_private", types.ModuleType("macros_private"))
    try:
        if name in sys.modules:
            return importlib.import_module(name)
        # robosuite insists that EGL's device number is one of CUDA's, which is unrelated.
        with warnings.catch_warnings(action="ignore"), gl_backend.any_device():
            module = importlib.import_module(name)
    except ImportError as error:
        hint = f" {gl_backend.INSTALL_HINT}" if ".so" in str(error) else ""
        raise SetupError(f"{name} can't be imported: {format_error(error)}.{hint}") from error
    installation.require_unedited("robosuite", "robosuite")
    return module


def _folder() -> Path:
    folder = installation.package_folder("robosuite", "robosuite")
    if not version("robosuite").startswith(_ROBOSUITE_SERIES):
        raise SetupError(
            f"robosuite {version('robosuite')} is in {folder}, and rpent-nb needs "
            f"{_ROBOSUITE_SERIES}0. Install that, or take the other out of PYTHONPATH."
        )
    return folder


@contextlib.contextmanager
def seeded(seed: int) -> Iterator[None]:
    """Seed NumPy's global random state inside a `with` block, and restore it afterwards.

    The reference environments draw from that state. One thread at a time may be inside the block.
    """
    with _global_rng_lock:
        before = np.random.get_state()
        np.random.seed(seed)
        try:
            yield
        finally:
            np.random.set_state(before)


@contextlib.contextmanager
def model_files() -> Iterator[set[str]]:
    """Collect the XML files that robosuite reads in a `with` block, and the assets in them."""
    xml_class = import_quietly("robosuite.models.base").MujocoXML
    read_xml = xml_class.__init__
    paths: set[str] = set()

    def read_and_note(xml: Any, fname: str) -> None:
        read_xml(xml, fname)
        paths.add(os.path.abspath(fname))
        paths.update(asset.get("file") for asset in xml.asset.findall("./*[@file]"))

    with _global_rng_lock, mock.patch.object(xml_class, "__init__", read_and_note):
        yield paths


@contextlib.contextmanager
def compiling_in_parts(head_start: Callable[[], object] = lambda: None) -> Iterator[None]:
    """Have the environments that this thread creates in a `with` block use `compile_model`.

    Args:
        head_start: Run on another thread meanwhile. Compiling leaves Python's lock free for it.
    """
    sim_class = import_quietly("robosuite.utils.binding_utils").MjSim
    from rpent_nb.robots.mujoco_sim.models.compiler import compile_model

    stock, thread = sim_class.from_xml_string, threading.current_thread()

    def from_xml_string(xml: str) -> Any:
        if threading.current_thread() is not thread:
            return stock(xml)
        with meanwhile(head_start):
            return sim_class(compile_model(xml))

    with _global_rng_lock, mock.patch.object(sim_class, "from_xml_string", from_xml_string):
        yield


@contextlib.contextmanager
def precompiling_arm(arm: str) -> Iterator[None]:
    """Compile an arm's meshes into the cache during a `with` block that imports robosuite.

    Every scene has the arm, and the import would leave the other cores idle.
    """
    from rpent_nb.robots.mujoco_sim.models.compiler import precompiling

    file = _folder() / "models" / "assets" / "robots" / arm.lower() / "robot.xml"
    with contextlib.nullcontext() if "robosuite" in sys.modules else precompiling(file):
        yield


def replay(
    env: Any,
    judge: Callable[[], object],
    actions: Floats,
    writes: Mapping[int, Edits] = MappingProxyType({}),
) -> ReplayResult:
    """Run actions in a reference environment, and then close it.

    Args:
        env: An environment that has been reset.
        judge: Returns whether the task is solved. It is called after each step.
        actions: Shape (steps, 7 for each arm).
        writes: What to write to its model and data, by how many actions come first.
    """
    solved = False
    try:
        for count in range(len(actions) + 1):
            if count in writes:
                apply_edits(env.sim.model._model, env.sim.data._data, writes[count])
                env.sim.forward()
                solved |= bool(judge())
            if count < len(actions):
                env.step(actions[count])
                solved |= bool(judge())
        return ReplayResult(solved, env.sim.data.qpos.copy())
    finally:
        env.close()


def fingerprint(distributions: Iterable[str] = (), assets: Iterable[str] = ()) -> str:
    """Return a text that changes whenever something besides the task would change a scene.

    It covers the CPU architecture, package versions, the size and times of each file of code,
    settings or assets, and the source of this module and of `scene_extraction`.

    Args:
        distributions: The packages that matter besides robosuite, MuJoCo and NumPy.
        assets: The folders that matter besides robosuite's.

    Raises:
        SetupError: If robosuite is not 1.4, or its code has changed since its import.
    """
    lines = [platform.machine(), *map(version, (*DISTRIBUTIONS, *distributions))]
    for root in (str(_folder()), *assets):
        lines += file_stamps(installation.files_under(root))
    installation.require_unedited("robosuite", "robosuite")
    # Found and not imported, because it imports MuJoCo. If it moves, this fails.
    extraction = importlib.util.find_spec("rpent_nb.robots.robosuite_common.scene_extraction")
    assert extraction is not None
    for source in (__file__, str(extraction.origin)):
        lines.append(Path(source).read_text(encoding="utf-8"))
    return "\n".join(sorted(lines))
