"""LIBERO and LIBERO-PRO, with the Franka Panda."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from types import MappingProxyType
from typing import TYPE_CHECKING, Any

from rpent_nb._util.arrays import Floats
from rpent_nb.config.options import Options
from rpent_nb.env.interface import Edits
from rpent_nb.env.oracle import Oracle, OracleQuery
from rpent_nb.env.robot import ReplayResult, Task
from rpent_nb.errors import UsageError
from rpent_nb.robots.arm_robot import ArmRobot
from rpent_nb.robots.libero import bddl, bddl_validation, catalog, package, reference_env
from rpent_nb.robots.libero.catalog import STATES_PER_TASK, CustomTask, LiberoTask
from rpent_nb.robots.libero.options import LiberoOptions, check_variant
from rpent_nb.robots.mujoco_sim import setup
from rpent_nb.robots.mujoco_sim.scene import Scene
from rpent_nb.robots.privileged.oracle.advisor import PointingOracle, Situation
from rpent_nb.robots.robosuite_common import package as robosuite_package
from rpent_nb.robots.rpent_server.episode import LIBERO, AttachesToRPent
from rpent_nb.robots.tools import direct_action
from rpent_nb.tools.definition import ToolGroup

if TYPE_CHECKING:
    from rpent_nb.robots.privileged.inspector import ClauseTest, SceneObjects

__all__ = ["Libero"]


class Libero(AttachesToRPent, ArmRobot):
    """The LIBERO and LIBERO-PRO benchmarks, and custom tasks in BDDL files, as a robot plug-in."""

    packages = (package.DISTRIBUTION, "robosuite", *ArmRobot.packages)
    guides = Path(__file__).with_name("guides")
    models = ("Panda",)
    groups: Mapping[str, Sequence[str]] = MappingProxyType(catalog.GROUPS)
    declared_options = LiberoOptions
    server_kind = LIBERO
    optional_tools = MappingProxyType({**ArmRobot.optional_tools, **direct_action.OPTIONAL_TOOLS})

    def check_options(self, options: Options) -> None:
        """Also refuse a variant of LIBERO that is not installed."""
        check_variant(options.group(LiberoOptions).libero_type, options.suite)
        super().check_options(options)

    def tools(self, options: Options) -> Sequence[type[ToolGroup]]:
        return (*super().tools(options), *direct_action.direct_action_tools(options))

    def suites(self) -> Sequence[str]:
        return catalog.suites()

    def suite(self, name: str) -> str:
        # The base class reads every suite, so it is left only the names that it will refuse.
        return catalog.find(name) or super().suite(name)

    def tasks(self, suite: str) -> Sequence[Task]:
        return catalog.tasks(suite)

    def task(self, suite: str, index: int, seed: int = 0) -> LiberoTask:
        task = super().task(suite, index, seed)
        assert isinstance(task, LiberoTask)
        if seed % STATES_PER_TASK >= (count := task.state_count):
            raise UsageError(
                f"No seed {seed} for {suite} task {index}: it has {count} initial states, "
                f"so seed % {STATES_PER_TASK} must be 0-{count - 1}."
            )
        return task

    def read_task(self, suite: str, text: str) -> CustomTask:
        problem = bddl.parse(text)
        bddl_validation.check(problem)
        return CustomTask(suite, 0, problem.instruction, bddl.write(problem), source=text)

    def file_name_instruction(self, task: Task) -> str | None:
        return task.name_instruction if isinstance(task, LiberoTask) else None

    def policy_instruction(self, task: Task) -> str | None:
        return self.file_name_instruction(task) if task.suite in catalog.ORIGINAL else None

    def policy_step_limit(self, task: Task) -> int | None:
        return catalog.policy_step_limit(task.suite) if isinstance(task, LiberoTask) else None

    def initial_state(self, seed: int) -> int:
        return seed % STATES_PER_TASK

    def scene(self, task: Task) -> Scene:
        from rpent_nb.robots.libero.build import load_scene

        assert isinstance(task, LiberoTask | CustomTask)
        return load_scene(task)

    def load(self, task: Task) -> Any:
        """Return our own simulator or, with `env_endpoint`, an `Env` on RPent's server."""
        if not task.episode_options.get("env_endpoint"):
            return super().load(task)
        setup.prepare()
        from rpent_nb.robots.rpent_server import arm_body, libero_env

        return libero_env.attach(task, arm_body.ArmBody(self.scene(task)))

    def oracle(self) -> Oracle:
        return PointingOracle(_read_situation)

    def goal_clauses(self, objects: "SceneObjects") -> Sequence["ClauseTest"]:
        from rpent_nb.robots.libero.goal_clauses import clause_tests

        return clause_tests(objects)

    def scene_settings(self, task: Task) -> object:
        assert isinstance(task, LiberoTask | CustomTask)
        if isinstance(task, CustomTask):
            return package.customizations(task)
        return package.customizations(task), package.task_stamps(task.task_file, task.states_file)

    def customizations(self, task: Task | None = None) -> Sequence[str]:
        assert task is None or isinstance(task, LiberoTask | CustomTask)
        return list(package.customizations(task))

    def replay(self, task: Task, seed: int, actions: Floats) -> ReplayResult:
        return self.replay_with_writes(task, seed, actions, {})

    def replay_with_writes(
        self, task: Task, seed: int, actions: Floats, writes: Mapping[int, Edits]
    ) -> ReplayResult:
        if isinstance(task, CustomTask):
            env = reference_env.start_custom(task, seed)
        else:
            env = reference_env.start(task.suite, task.index, seed)
        return robosuite_package.replay(env, env.check_success, actions, writes)


def _read_situation(query: OracleQuery) -> Situation:
    # It imports MuJoCo, which `load` must set up first.
    from rpent_nb.robots.libero.oracle_goal import read_situation

    return read_situation(query)
