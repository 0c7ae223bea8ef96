"""`ArmRobot`: the base class for a MuJoCo robot with one arm and a two-finger gripper."""

import abc
import dataclasses
import functools
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from rpent_nb._util import heap
from rpent_nb._util.arrays import Floats
from rpent_nb._util.user_code.identity import CodeIdentity
from rpent_nb.env.inspector import Clause, Inspector
from rpent_nb.env.perturbation import IN_THE_SCENE, Perturbation
from rpent_nb.env.robot import Diagnostic, ReplayResult, Task
from rpent_nb.env.scene_inputs import file_stamps
from rpent_nb.env.simulator import Simulator
from rpent_nb.errors import RPentError
from rpent_nb.robots.base_arm_robot import BaseArmRobot
from rpent_nb.robots.mujoco_sim import setup
from rpent_nb.robots.mujoco_sim.render import fork_safety, gl_backend
from rpent_nb.robots.mujoco_sim.scene import Scene
from rpent_nb.robots.privileged.locate_tools import GroundTruthLocateTools
from rpent_nb.robots.privileged.pose_tools import GroundTruthTools
from rpent_nb.robots.privileged.segmentation_tools import GroundTruthSegmentationTools
from rpent_nb.robots.tools.waypoints import WaypointTools
from rpent_nb.tools.definition import ToolGroup

if TYPE_CHECKING:
    from rpent_nb.robots.privileged.inspector import ClauseTest, SceneObjects

_BLANK_IMAGE_STD = 5  # An image whose values have a smaller standard deviation shows nothing.


class ArmRobot(BaseArmRobot):
    """A robot with one arm and a two-finger gripper, simulated in MuJoCo.

    A subclass defines `suites`, `tasks` and `scene`. It inherits the compiled physics step, the
    cameras, snapshots, and the tools that move, look and grasp. For another simulator or for
    hardware, subclass `BaseArmRobot` instead.

    Attributes:
        packages: The distributions whose versions are recorded with each run.
    """

    packages: tuple[str, ...] = ("mujoco", "numpy", "numba")
    scene_perturbations = IN_THE_SCENE

    @abc.abstractmethod
    def scene(self, task: Task) -> Scene:
        """Build a task's scene, or read it from the cache.

        Import `mujoco` inside this method and not at the top of the module, because `load` must set
        MuJoCo up first.

        Args:
            task: One of the tasks that `tasks` returns.

        Returns:
            The compiled model, with its arm, cameras, initial layouts and success check.
        """

    def ground_truth_tools(self) -> Sequence[type[ToolGroup]]:
        return (
            GroundTruthLocateTools,
            GroundTruthTools,
            WaypointTools,
            GroundTruthSegmentationTools,
        )

    def load(self, task: Task) -> Simulator:
        self._prepare_to_load()
        with heap.gc_paused():
            # An import can keep this frame alive for good, so the scene is popped off a list.
            scenes = [self._watched_scene(task)]
            from rpent_nb.robots.mujoco_sim.simulator import MujocoArmSimulator

        return MujocoArmSimulator(scenes.pop())

    def perturb_scene(self, loaded: Any, perturbation: Perturbation) -> None:
        from rpent_nb.robots.mujoco_sim.perturbations import perturb

        perturb(loaded.scene, loaded.data, perturbation)

    def inspector(self, task: Task, loaded: Any) -> Inspector | None:
        from rpent_nb.robots.mujoco_sim.state_renderer import MujocoStateRenderer
        from rpent_nb.robots.privileged.inspector import MujocoInspector

        is_ours = isinstance(loaded, MujocoStateRenderer)
        return MujocoInspector(loaded, self.goal_clauses) if is_ours else None

    def goal_clauses(self, objects: "SceneObjects") -> Sequence["ClauseTest"]:
        """Return a test for each clause of a scene's goal, for a diagnosis.

        By default the whole goal is one clause, which is enough for events but not for most causes.

        Args:
            objects: The scene, with its objects sorted by how they can move.
        """
        from rpent_nb.robots.privileged.inspector import ClauseTest

        return [ClauseTest(Clause("The goal holds"), objects.scene.rules.solved)]

    def scene_settings(self, task: Task) -> object:
        """Return what decides a task's scene besides `Scene.files`, as a value to compare.

        Once it differs, the next episode loads the scene again. It is asked for at each reset.

        Args:
            task: One of the tasks that `tasks` returns.
        """
        return None

    def inputs_changed(self, task: Task) -> bool:
        """Return whether a scene's files, settings or code have changed since this loaded it.

        Args:
            task: The scene's task.
        """
        if task not in self._loaded_inputs:
            return False
        files, inputs = self._loaded_inputs[task]
        return self._inputs(task, files) != inputs

    def customizations(self, task: Task | None = None) -> Sequence[str]:
        """Name the user's changes to the benchmark that exist only in this process.

        Args:
            task: Leave out those that can't affect this task.
        """
        return ()

    def _prepare_to_load(self) -> None:
        """Set MuJoCo up. It comes before the scene, which may take many seconds to build."""
        setup.prepare()
        fork_safety.claim_gl()

    def _watched_scene(self, task: Task) -> Scene:
        """Return a task's scene, and note what it was made from for `inputs_changed`."""
        scene = self.scene(task)
        self._watch_inputs(task, scene.files)
        return scene

    def _watch_inputs(self, task: Task, files: tuple[str, ...]) -> None:
        self._loaded_inputs[task] = files, self._inputs(task, files)

    def _inputs(self, task: Task, files: Sequence[str]) -> object:
        code = CodeIdentity(type(self), refuse_edited=False)  # A saved run may still be drawn.
        return file_stamps(files), self.scene_settings(task), code.text

    @functools.cached_property
    def _loaded_inputs(self) -> dict[Task, tuple[tuple[str, ...], object]]:
        """For each task that was loaded, its files, and what `_inputs` gave then."""
        return {}

    def replay(self, task: Task, seed: int, actions: Floats) -> ReplayResult:
        simulator = self.load(task)
        start = simulator.reset(seed)
        verdicts = [simulator.step(action) for action in actions[len(start.actions) :]]
        return ReplayResult(
            start.solved or any(verdicts), simulator.data.qpos.copy(), independent=False
        )

    def qpos(self, state: Floats, size: int) -> Floats:
        return state[1 : 1 + size]

    def choose_gpu(self, index: int) -> None:
        gl_backend.choose_gpu(index)

    def diagnose(self) -> Sequence[Diagnostic]:
        problem = setup.version_problem()
        checks = [Diagnostic("MuJoCo", not problem, problem or setup.MUJOCO_VERSION)]
        try:
            checks.append(Diagnostic("OpenGL", True, gl_backend.select()))
        except RPentError as error:
            return [*checks, Diagnostic("OpenGL", False, str(error))]
        suites = self.suites()
        try:
            task = self.tasks(suites[0])[0]
            simulator = self.load(dataclasses.replace(task, model=next(iter(self.models), None)))
            simulator.reset(0)
            image = simulator.render(simulator.snapshot(), {}, self.spec_cameras[0], 64, "fast")
            simulator.close()
        except RPentError as error:
            return [*checks, Diagnostic("Scenes", False, str(error))]
        if image.std() < _BLANK_IMAGE_STD:
            return [
                *checks,
                Diagnostic("Scenes", False, f"Images come out blank. {gl_backend.INSTALL_HINT}"),
            ]
        detail = f"{len(suites)} suites; a scene loads, steps and renders"
        return [*checks, Diagnostic("Scenes", True, detail)]
