"""Tools that let a vision-language-action (VLA) policy control the arm for a while."""

import sys
from collections.abc import Iterator
from typing import Annotated, Any, Literal

from pydantic import Field

from rpent_nb.errors import ToolError
from rpent_nb.robots.arm.end_effector import EndEffectorState
from rpent_nb.robots.perception.rpc_client import CallInterrupted
from rpent_nb.robots.tools import vla_client
from rpent_nb.robots.tools.base import ArmTools, TiltedArmStatus
from rpent_nb.robots.tools.policies.tools import ARM_ACTION_SIZE
from rpent_nb.robots.tools.rpent_arguments import NEVER_M, capped_thresholds
from rpent_nb.robots.tools.stall import describe_contacts
from rpent_nb.tools.context import StopReason
from rpent_nb.tools.definition import Number, tool_method

Prompt = Annotated[str, Field(min_length=1, max_length=500)]
Chunks = Annotated[int, Field(ge=1, le=1000)]
Metres = Annotated[float, Field(ge=0, le=1)]


class Rollout(TiltedArmStatus):
    """The output of a VLA tool: how the policy's rollout ended.

    Attributes:
        picked: For `pi0_pick`, whether the arm went down and came up with the fingers closed.
        peak_lift_m: For `pi0_pick`, the greatest rise since the lowest point.
        stopped_by: Why the rollout ended, unless it picked something up or solved the task.
        note: What presses on the arm, if the policy used all its chunks and left it in contact.
        chunks_used: The number of action chunks that the policy returned.
        steps: The number of control steps taken.
    """

    picked: bool | None = None
    peak_lift_m: Number | None = None
    stopped_by: Literal["max_chunks", StopReason] | None = None
    note: str | None = None
    chunks_used: int
    steps: int

    def pictured_step(self) -> int:
        return -1


class VlaTools(ArmTools):
    """Tools that ask a VLA for a chunk of actions, execute the whole chunk, and repeat."""

    @tool_method(
        deterministic=False,
        without_success={", or once the task is solved": ""},
        translate=capped_thresholds,
    )
    def pi0_pick(
        self,
        prompt: Prompt,
        max_chunks: Chunks = 24,
        lift_thresh: Metres = 0.05,
        gripper_closed_thresh: Metres = 0.06,
        gripper_open_thresh: Metres = 0.0,
        descent_thresh: Metres = 0.1,
    ) -> Rollout:
        """Let the learned policy grasp an object and lift it. Carry and release it yourself.

        It ends once the hand has gone down and come up with the fingers closed, which gives
        `picked`, or once the task is solved. Fingers also close on nothing, so check `opening` and
        the images.

        Args:
            prompt: What the policy is told, such as "pick up the black bowl".
            max_chunks: How often the policy may be asked. Each answer is a few control steps.
            lift_thresh: The metres that the hand must rise from its lowest point.
            gripper_closed_thresh: The opening, in metres, below which the fingers count as closed.
            gripper_open_thresh: The least opening that counts as holding something.
            descent_thresh: The metres that the hand must go down first.
        """
        start = lowest = self.selected_arm.end_effector().position[2]
        lift = 0.0
        picked = False
        for end_effector in self._run_chunks(prompt, max_chunks):
            height = end_effector.position[2]
            lift = 0.0 if height < lowest else max(lift, height - lowest)
            lowest = min(lowest, height)
            closed = gripper_open_thresh <= end_effector.opening < gripper_closed_thresh
            risen = lift_thresh < NEVER_M and lift >= lift_thresh
            if picked := bool(closed and start - lowest >= descent_thresh and risen):
                break
        return self._report(picked=picked, peak_lift_m=lift)

    @tool_method(
        deterministic=False,
        without_success={
            "It ends early only once the whole task is solved. For a part of a task, `success` "
            "stays false even if that part went well": "It uses all its chunks"
        },
    )
    def pi0_doubled(self, prompt: Prompt, max_chunks: Chunks = 20) -> Rollout:
        """Let the learned policy do something by touch: turn a knob, push, shut a drawer.

        It ends early only once the whole task is solved. For a part of a task, `success` stays
        false even if that part went well, so look at the images.

        Args:
            prompt: What the policy is told, such as "turn on the stove".
            max_chunks: How often the policy may be asked. Each answer is a few control steps.
        """
        for _ in self._run_chunks(prompt, max_chunks):
            pass
        return self._report()

    def _run_chunks(self, prompt: str, max_chunks: int) -> Iterator[EndEffectorState]:
        """Run action chunks until the task is solved, yielding the end effector after each."""
        context = self.context
        arm = self.arm_name or context.episode.spec.arms[0]
        self._chunks_used = 0
        self._first_step = context.episode.steps
        step_budget = context.steps(sys.maxsize)
        may_step = next(step_budget, None) is not None
        while may_step and self._chunks_used < max_chunks:
            try:
                actions = vla_client.predict(context, prompt, ARM_ACTION_SIZE, arm)
            except CallInterrupted:
                context.cut_short = "interrupted"
                return
            except ToolError as error:
                if not self._chunks_used:
                    raise
                steps = context.episode.steps - self._first_step
                message = f"{error} The arm has moved: earlier chunks took {steps} steps."
                raise ToolError(message) from error
            self._chunks_used += 1
            for action in actions:
                if may_step:
                    context.step(self.selected_arm.action(action[:3], action[3:6], action[6]))
                    may_step = next(step_budget, None) is not None
            yield self.selected_arm.end_effector()
            if self._may_stop_as_solved:
                return

    @property
    def _may_stop_as_solved(self) -> bool:
        """Whether the task is solved, unless that is hidden: an early stop would give it away."""
        return self.context.episode.success and not self.context.options.hide_success

    def _report(self, **findings: Any) -> Rollout:
        episode = self.context.episode
        done = findings.get("picked") or self._may_stop_as_solved
        stop = self.context.cut_short or (None if done else "max_chunks")
        return Rollout(
            stopped_by=stop,
            note=describe_contacts(self.selected_arm) if stop == "max_chunks" else None,
            chunks_used=self._chunks_used,
            steps=episode.steps - self._first_step,
            **findings,
            **self.hand_state(),
        )
