"""Tools that hand the arm to a learned policy for a while."""

import sys
from collections.abc import Iterator
from typing import Annotated, Any, Literal

from pydantic import Field

from rpent_nb.errors import ToolError
from rpent_nb.robots.arm.end_effector import EndEffectorState
from rpent_nb.robots.arm.interface import VlaSensors
from rpent_nb.robots.perception.rpc_client import CallInterrupted
from rpent_nb.robots.tools import vla_client
from rpent_nb.robots.tools.base import ArmStatus, ArmTools
from rpent_nb.tools.context import StopReason
from rpent_nb.tools.definition import Number, tool_method

Prompt = Annotated[str, Field(min_length=1, max_length=500)]
Chunks = Annotated[int, Field(ge=1, le=1000)]
Metres = Annotated[float, Field(ge=0, le=1)]


class Rollout(ArmStatus):
    """How a policy's turn at the controls ended."""

    picked: bool | None = None
    peak_lift_m: Number | None = None
    stopped_by: Literal["max_chunks", StopReason] | None = None
    chunks_used: int
    steps: int

    def pictured_step(self) -> int:
        return -1


class VlaTools(ArmTools):
    """The policy is asked for a chunk of actions, all of them run, and it is asked again."""

    @tool_method(deterministic=False)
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
        start = lowest = self.arm.end_effector().position[2]
        lift, picked = 0.0, False
        for hand in self._chunks(prompt, max_chunks):
            height = hand.position[2]
            lift = 0.0 if height < lowest else max(lift, height - lowest)
            lowest = min(lowest, height)
            closed = gripper_open_thresh <= hand.opening < gripper_closed_thresh
            if picked := bool(closed and start - lowest >= descent_thresh and lift >= lift_thresh):
                break
        return self._report(picked=picked, peak_lift_m=lift)

    @tool_method(deterministic=False)
    def pi0_doubled(self, prompt: Prompt, max_chunks: Chunks = 20) -> Rollout:
        """Let the learned policy do something by touch: turn a knob, push, shut a drawer.

        It ends early only once the whole task is solved. For a part of a task, `success` stays
        false even if that part went well, so look at the images.

        Args:
            prompt: What the policy is told, such as "turn on the stove".
            max_chunks: How often the policy may be asked. Each answer is a few control steps.
        """
        for _ in self._chunks(prompt, max_chunks):
            pass
        return self._report()

    def _chunks(self, prompt: str, most: int) -> Iterator[EndEffectorState]:
        """Run chunks until the task is solved, and give the hand after each."""
        context = self.context
        self._used, self._first_step = 0, context.episode.steps
        allowed = context.steps(sys.maxsize)
        may_step = next(allowed, None) is not None
        while may_step and self._used < most:
            try:
                observation = vla_client.observe(self._sensors(), prompt)
                actions = vla_client.predict(context.options, observation, context.interrupted)
            except CallInterrupted:
                context.cut_short = "interrupted"
                return
            except ToolError as error:
                if not self._used:
                    raise
                steps = context.episode.steps - self._first_step
                message = f"{error} The arm has moved: earlier chunks took {steps} steps."
                raise ToolError(message) from error
            self._used += 1
            for action in actions:
                if may_step:
                    context.step(self.arm.action(action[:3], action[3:6], action[6]))
                    may_step = next(allowed, None) is not None
            yield self.arm.end_effector()
            if context.episode.success:
                return

    def _sensors(self) -> VlaSensors:
        if isinstance(self.simulator, VlaSensors):
            return self.simulator
        return vla_client.DefaultVlaSensors(self.context.episode, self.arm)

    def _report(self, **findings: Any) -> Rollout:
        episode = self.context.episode
        done = findings.get("picked") or episode.success
        return Rollout(
            stopped_by=self.context.cut_short or (None if done else "max_chunks"),
            chunks_used=self._used,
            steps=episode.steps - self._first_step,
            **findings,
            **self.hand_state(),
        )
