"""`policy_chunk`, the call by which the `vla` planner lets a policy drive the whole robot."""

from typing import Annotated

import numpy as np
from pydantic import Field

from rpent_nb.config.fields.core import MAX_INSTRUCTION_CHARS
from rpent_nb.config.options import Options
from rpent_nb.config.types import MAX_CHUNK
from rpent_nb.errors import PlannerError, pluralize
from rpent_nb.robots.perception.rpc_client import CallInterrupted
from rpent_nb.robots.tools import vla_client
from rpent_nb.robots.tools.base import ArmTools
from rpent_nb.robots.tools.policies.base import PolicyError, PolicyInput
from rpent_nb.robots.tools.policy_observation import IMAGE_SIZE_PX
from rpent_nb.tools.context import StopReason
from rpent_nb.tools.definition import Number, ToolOutput, tool_method

ARM_ACTION_SIZE = 7
"""An arm's translation (3), rotation (3) and gripper command."""

_RESTING_STATE = (-0.2, 0.0, 1.17, np.pi, 0.0, 0.0, 0.04, -0.04)  # About LIBERO's, at a table.


class ChunkOutcome(ToolOutput):
    """The output of `policy_chunk`.

    Attributes:
        steps: The number of control steps taken.
        hand_xyz: The point between the first arm's fingertips, in world metres.
        opening: The gap between its fingers, in metres.
        stopped_by: Why it took fewer steps than it had actions for, unless the task was solved.
        success: Whether the task has been solved by this point of the episode.
    """

    steps: int
    hand_xyz: list[Number]
    opening: Number
    stopped_by: StopReason | None = None
    success: bool

    def pictured_step(self) -> int:
        return -1


class PolicyChunkTools(ArmTools):
    """The tool of the `vla` planner. No model is told of it."""

    @tool_method(listed=False, deterministic=False)
    def policy_chunk(
        self,
        prompt: Annotated[str, Field(max_length=MAX_INSTRUCTION_CHARS)],
        steps: Annotated[int, Field(ge=1, le=MAX_CHUNK)] = Options().replan_steps,
    ) -> ChunkOutcome:
        """Ask the policy once, and take the first actions of its answer.

        It stops at the step that solves the task, unless success is hidden. A policy that fails
        ends the run as an error.

        Args:
            prompt: What the policy is told.
            steps: The most actions to take. The rest of the answer is dropped.
        """
        context, episode = self.context, self.context.episode
        first_step = episode.steps
        episode.require_steps(context.options.max_episode_steps)
        try:
            actions = vla_client.predict(context, prompt, episode.spec.action_size)[:steps]
        except CallInterrupted:
            context.cut_short = "interrupted"
        except PolicyError as error:
            raise PlannerError(str(error), error.fault) from error
        else:
            for index in context.steps(len(actions)):
                context.step(actions[index])
                if episode.success and not context.options.hide_success:
                    break
        hand = self.selected_arm.end_effector()
        return ChunkOutcome(
            steps=episode.steps - first_step,
            hand_xyz=hand.position.tolist(),
            opening=hand.opening,
            stopped_by=context.cut_short,
            success=episode.success,
        )


def try_policy(options: Options, arm_count: int) -> str:
    """Ask a policy about a grey scene, and describe its answer.

    Raises:
        PlannerError: If the policy fails, or its actions do not fit that many arms.
    """
    grey = np.full((IMAGE_SIZE_PX, IMAGE_SIZE_PX, 3), 128, np.uint8)
    observation = PolicyInput(grey, grey.copy(), np.tile(_RESTING_STATE, arm_count), "hold still")
    try:
        actions = vla_client.predict_once(options, observation, ARM_ACTION_SIZE * arm_count)
    except PolicyError as error:
        raise PlannerError(str(error), error.fault) from error
    return f"{pluralize(len(actions), 'action')} of {actions.shape[1]} numbers"
