"""A branch as a demonstration: actions with a gripper of -1 or +1, and the state before each."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from rpent_nb._util.arrays import Floats
from rpent_nb.env.frame import CameraImages
from rpent_nb.env.image_sources import RedrawnImages
from rpent_nb.env.interface import Editable, Edits, TracksHand, hands_of
from rpent_nb.env.perturbation import SensorNoise
from rpent_nb.env.sim_thread import SimThread
from rpent_nb.errors import SimulatorError
from rpent_nb.record.reader import RunReader
from rpent_nb.record.result import Result
from rpent_nb.record.run_files import damage_error
from rpent_nb.record.writer import STATES
from rpent_nb.robots.tools.policy_observation import as_sampled, policy_state, policy_state_names
from rpent_nb.training_sets.jobs import UnusableError
from rpent_nb.training_sets.lerobot import gripper

# Fully open fingers are used only if the hand keeps this close to its recorded path. A hand that
# strays further has been pushed aside by something that the narrower fingers passed.
_MOST_STRAY_M = 0.005
_ARM_ACTION_NAMES = ("x", "y", "z", "rx", "ry", "rz", "gripper")


@dataclass(frozen=True)
class Trajectory:
    """Actions, and what came of them.

    Attributes:
        actions: Shape (steps, action_size).
        states: The simulator's state before each action, shape (steps, state_size).
        steps_to_success: How many actions it took for the goal to hold, or None if it never did.
        conversion: The name of the gripper's conversion, or `unchanged`.
        simulated: Whether these very actions were run. If not, the states are the recorded ones.
    """

    actions: Floats
    states: Floats
    steps_to_success: int | None
    conversion: str
    simulated: bool


@dataclass(frozen=True)
class Demonstration:
    """All that a dataset holds of an episode.

    Attributes:
        trajectory: The actions and the simulator's states.
        images: What the cameras see in each of those states. None is drawn yet.
        observations: What the robot senses of itself in each, shape (steps, len(state_names)).
        state_names: The name of each number of an observation.
        action_names: The name of each number of an action.
    """

    trajectory: Trajectory
    images: list[CameraImages]
    observations: Floats
    state_names: list[str]
    action_names: list[str]


def make_demonstration(
    saved: RunReader, branch: str, result: Result, image_size: int, steps: range | None = None
) -> Demonstration:
    """Convert a branch's gripper commands, and simulate the converted actions from its first state.

    The states are those of that simulation, so each is just what the actions before it lead to.

    Args:
        saved: The run.
        branch: The branch's name.
        result: The branch's result.
        image_size: The images' longer side, in pixels.
        steps: Take only these steps, and just as they were recorded: nothing is converted.

    Raises:
        UnusableError: If no conversion gives the recorded verdict, or the scene is another one.
        UsageError: If the run is damaged.
    """
    size, all_edits = result.storage.action_size, saved.row_edits
    rows = np.array([0, *saved.branches[branch].trace.rows()])
    is_step = ~np.isnan(saved.rows[rows[1:], 0])  # The other rows are direct writes.
    before = rows[:-1][is_step]
    actions, states = saved.rows[rows[1:][is_step], :size], saved.rows[before, size:]
    if len(actions) != result.steps or not np.isfinite(np.hstack([actions, states])).all():
        raise damage_error(saved.output_dir / STATES, "some of its numbers are not finite.")
    # The dataset holds float32, so that is what is simulated.
    actions = actions.astype(np.float32).astype(np.float64)
    recorded = Trajectory(actions, states, result.steps_to_success, "unchanged", simulated=False)
    edits = [all_edits[row] for row in before]
    if steps is not None:
        recorded, edits = _stretch(recorded, steps), edits[steps.start : steps.stop]

    first = saved.frame(0, image_size)

    def images_of(state: Floats, edits: Edits) -> CameraImages:
        noise = first.noise and SensorNoise.of(result.perturbation, state)
        return replace(first, source=RedrawnImages(saved.scene, state, edits), noise=noise)

    def build(thread: SimThread) -> Demonstration:
        start = thread.env.reset(result.seed)
        if len(start.state) != states.shape[1] or start.scene_key != result.storage.scene_key:
            raise UnusableError("its scene is no longer the one that it was recorded in")
        loaded, arms = thread.simulator, thread.spec.arms
        columns = gripper.gripper_columns(loaded, arms)
        if steps is not None:
            trajectory = recorded
        elif result.replayable and "restorable" in thread.capabilities:
            trajectory = _choose(thread, recorded, edits[0], columns)
        else:
            trajectory = _unsimulated(recorded, columns)
        sensed = np.array([policy_state(loaded, s, is_present=False) for s in trajectory.states])
        state_names = policy_state_names(loaded, sensed.shape[1])
        action_names = _action_names(size, columns, arms)
        images = [
            as_sampled(images_of(state, state_edits), loaded)
            for state, state_edits in zip(trajectory.states, edits, strict=False)
        ]
        return Demonstration(trajectory, images, sensed, state_names, action_names)

    # The scene is one of the pool's, and never a session's, so it is free to be stepped.
    return saved.scene.use(lambda thread: thread.run(lambda _: build(thread)))  # type: ignore[arg-type]


def _stretch(whole: Trajectory, steps: range) -> Trajectory:
    """Return some consecutive steps, which have `steps_to_success` only if the last one solved."""
    part = slice(steps.start, steps.stop)
    solved_after = len(steps) if whole.steps_to_success == steps.stop else None
    return replace(
        whole, actions=whole.actions[part], states=whole.states[part], steps_to_success=solved_after
    )


def _conversions(actions: Floats, columns: Sequence[int]) -> Iterator[tuple[str, Floats]]:
    """Yield the name and the actions of each conversion that differs from those before it."""
    if np.isin(actions[:, columns], (-1, 1)).all():
        yield "unchanged", actions
        return
    seen = set()
    for name, convert in gripper.CONVERSIONS:
        converted = actions.copy()
        for column in columns:
            converted[:, column] = convert(actions[:, column])
        if converted.tobytes() not in seen:
            seen.add(converted.tobytes())
            yield name, converted


def _unsimulated(recorded: Trajectory, columns: Sequence[int]) -> Trajectory:
    """Return the recorded states, with the conversion that keeps the fingers closest to them."""
    choices = dict(reversed(list(_conversions(recorded.actions, columns))))
    name = "alternating" if "alternating" in choices else list(choices)[-1]
    return Trajectory(choices[name], recorded.states, recorded.steps_to_success, name, False)


def _choose(
    thread: SimThread, recorded: Trajectory, edits: Edits, columns: Sequence[int]
) -> Trajectory:
    """Return the first conversion whose simulation has the recorded verdict."""
    was_solved = recorded.steps_to_success is not None
    strayed = None
    for name, actions in _conversions(recorded.actions, columns):
        try:
            states, steps = _simulate(thread.env, recorded.states[0], edits, actions)
        except SimulatorError:
            continue
        if recorded.steps_to_success == 0:
            steps = 0
        if len(states) < len(actions) and steps is None:
            continue
        if (steps is not None) == was_solved:
            trajectory = Trajectory(actions[: len(states)], states, steps, name, simulated=True)
            if name != "open_or_shut" or _stray_m(thread, recorded, states) <= _MOST_STRAY_M:
                return trajectory
            strayed = trajectory
    if strayed:
        return strayed
    outcome = "no longer solve the task" if was_solved else "give another verdict"
    raise UnusableError(f"with the gripper as -1 or +1, its actions {outcome}")


def _simulate(env: Any, start: Floats, edits: Edits, actions: Floats) -> tuple[Floats, int | None]:
    """Return the state before each action that the robot takes, and the steps to success."""
    if isinstance(env, Editable):
        env.restore_edited(start, edits)
    else:
        env.restore(start)
    states, steps_to_success = [start], None
    for count, action in enumerate(actions, 1):
        step = env.step(action)
        states.append(step.state)
        if step.solved and steps_to_success is None:
            steps_to_success = count
        if step.is_last:
            break
    return np.array(states[:-1]), steps_to_success


def _stray_m(thread: SimThread, recorded: Trajectory, states: Floats) -> float:
    """Return the furthest that a hand is from where it was at the same step of the recording."""
    if not isinstance(thread.env, TracksHand):
        return 0.0
    return max(
        float(np.linalg.norm(hand.hand_position(state) - hand.hand_position(original)))
        for hand in hands_of(thread.env, thread.spec.arms).values()
        for state, original in zip(states, recorded.states, strict=False)
    )


def _action_names(size: int, columns: Sequence[int], arms: Sequence[str]) -> list[str]:
    per_arm = len(_ARM_ACTION_NAMES)
    if columns and list(columns) == list(range(per_arm - 1, size, per_arm)) and not size % per_arm:
        prefixes = [f"{arm}_" for arm in arms] if len(arms) > 1 else [""]
        return [prefix + name for prefix in prefixes for name in _ARM_ACTION_NAMES]
    return [f"{'gripper' if index in columns else 'action'}_{index}" for index in range(size)]
