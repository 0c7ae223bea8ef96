"""The two robots that `remote/server.py` serves from RoboCasa's Python environment."""

from __future__ import annotations

from typing import Any

import mujoco
import numpy as np
from make_env import make_env
from outline import outline
from state_format import EXTRAS, MUJOCO_PART, VERDICT, pack, unpack
from task_memory import AttributeChanges, ModelChanges

# What the arm's controller carries from one step to the next. The others begin each step anew.
_CARRIED = ("goal_pos", "goal_ori", "origin_pos", "origin_ori")
_GRIP = 6  # The gripper command's place in an action.


class StockKitchen:
    """RoboCasa's environment as it is, to verify a run in. The keywords are `make_env`'s."""

    def __init__(self, **settings: Any) -> None:
        self.env = make_env(**settings)
        self.spec: dict[str, Any] = {}

    def replay(self, actions: np.ndarray[Any, Any]) -> dict[str, Any]:
        """Take some actions. Return whether the goal held after any, and the joint positions."""
        solved = False
        for action in actions:
            self.env.step(action.copy())
            solved |= bool(self.env._check_success())
        return {"solved": solved, "qpos": self.env.sim.data.qpos}

    def close(self) -> None:
        self.env.close()


class Kitchen:
    """One scene, which steps from any of its states. The keywords are `make_env`'s."""

    def __init__(self, **settings: Any) -> None:
        self._env = env = make_env(**settings)
        _skip_unused_work(env)
        self._model, self._data = env.sim.model._model, env.sim.data._data
        robot = env.robots[0]
        self._carried = [(robot.part_controllers["right"], name) for name in _CARRIED]
        self._carried.append((robot.gripper["right"], "current_action"))
        self.spec = outline(env)
        self._model_changes = ModelChanges(self._model)
        self._attributes = AttributeChanges({"": env, **_appliances(env)})
        self._start = self._state(solved=False, grip=-1.0)
        self._start[VERDICT] = bool(env._check_success())
        self._restore(self._start)  # A check may count something.

    def start(self) -> dict[str, Any]:
        """Return the episode's first state."""
        return {"state": self._start, "solved": bool(self._start[VERDICT])}

    def model(self, mujoco_version: str) -> Any:
        """Return the model's bytes, or else its XML if the client's MuJoCo could not read those."""
        if mujoco_version != mujoco.__version__:
            return self._env.sim.model.get_xml()
        content = np.empty(mujoco.mj_sizeModel(self._model), np.uint8)
        mujoco.mj_saveModel(self._model, None, content)
        return content

    def step(self, action: np.ndarray[Any, Any], state: Any = None) -> dict[str, Any]:
        """Take one control step, from `state` if one is given, and judge it as RoboCasa does."""
        if state is not None:
            self._restore(state)
        self._env.step(action.copy())
        if any(self._data.warning[kind].number for kind in _DIVERGED):
            self._data.warning.number[:] = 0
            raise FloatingPointError("the physics diverged")
        solved = bool(self._env._check_success())
        return {"state": self._state(solved, action[_GRIP]), "solved": solved}

    def close(self) -> None:
        self._env.close()

    def _state(self, solved: bool, grip: float) -> np.ndarray[Any, Any]:
        physics = np.empty(mujoco.mj_stateSize(self._model, MUJOCO_PART))
        mujoco.mj_getState(self._model, self._data, physics, MUJOCO_PART)
        carried = (np.ravel(getattr(owner, name)) for owner, name in self._carried)
        extras = {
            "model": self._model_changes.read(),
            "python": self._attributes.read(),
            "random": self._env.rng.bit_generator.state,
        }
        return np.concatenate([physics, *carried, pack(extras), [solved, grip]])

    def _restore(self, state: np.ndarray[Any, Any]) -> None:
        start = mujoco.mj_stateSize(self._model, MUJOCO_PART)
        mujoco.mj_setState(self._model, self._data, state[:start].copy(), MUJOCO_PART)
        for owner, name in self._carried:
            old = getattr(owner, name)
            setattr(owner, name, state[start : start + old.size].reshape(old.shape).copy())
            start += old.size
        extras = unpack(state[EXTRAS])
        self._model_changes.restore(extras["model"])
        self._attributes.restore(extras["python"])
        self._env.rng.bit_generator.state = extras["random"]


_WARNING = mujoco.mjtWarning
_DIVERGED = (_WARNING.mjWARN_BADQPOS, _WARNING.mjWARN_BADQVEL, _WARNING.mjWARN_BADQACC)


def _skip_unused_work(env: Any) -> None:
    """Spare robosuite two things that it does at every physics step, and that move nothing."""
    env._update_observables = lambda force=False: None
    env._get_observations = lambda force_update=False: {}
    robot = env.robots[0]  # It works out its action's size anew each time that is asked for.
    robot.__class__ = type(type(robot).__name__, (type(robot),), {"action_dim": robot.action_dim})


def _appliances(env: Any) -> dict[str, Any]:
    """Return the fixtures that do something at each step, which a wall or a counter does not."""
    return {
        name: fixture
        for name, fixture in env.fixtures.items()
        if fixture.update_state.__code__.co_names
    }
