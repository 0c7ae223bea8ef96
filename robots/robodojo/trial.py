"""One trial's meeting point between the client's requests and the simulator thread.

Control is inverted: the client asks, and the tools want to command. So a request is held until a
tool has an action for it, and the tool then waits for the next request, which brings the outcome.
"""

import threading
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from rpent_nb._util.arrays import Floats
from rpent_nb.errors import ToolError
from rpent_nb.robots.robodojo.codec import ClientError
from rpent_nb.robots.robodojo.observation import ARMS, Observation, TrialFacts
from rpent_nb.robots.robodojo.serve import ServeSettings

ClientAction: TypeAlias = Mapping[str, Floats]
"""Each arm's `ee_pose` and `ee_joint_state`, as targets."""

TICK_S = 0.1
"""How often a wait looks for what nobody announces: a time limit, or a lost connection."""

_ADAPTER_HOLD_S = 10.0  # The adapter is told to ask again after this long.
_GOODBYE_GRACE_S = 2.0  # A client that closed its connection properly may reconnect this soon.
_STANDSTILL_CHUNK = 10  # Actions in a reply, once a client without the adapter only has to run out.


def client_action(poses: Mapping[str, Floats], fingers: Mapping[str, float]) -> ClientAction:
    """Return the action that sends each arm to a pose, and its gripper to a value from 0 to 1."""
    action = {}
    for arm in ARMS:
        action[f"{arm}_ee_pose"] = poses[arm]
        action[f"{arm}_ee_joint_state"] = np.array([fingers[arm]])
    return action


@dataclass(frozen=True)
class TrialEnding:
    """How a trial ended.

    Attributes:
        solved: The client's verdict, or None if it gave none.
        error: What went wrong, if anything did.
        by_server: Whether the server was closed first.
    """

    solved: bool | None = None
    error: str | None = None
    by_server: bool = False


class ClientTrial:
    """One trial, from its first observation on. Any thread may use it.

    Args:
        facts: What the first request said.
        first: Its observation, with the images.
        header: Its ids.
        settings: For the time limits.

    Attributes:
        latest: The latest observation.
        ending: How it ended, or None while it goes on.
        requests: How many observations the client has sent.
        idle_steps: The steps that the client was given with nothing to do.
    """

    def __init__(
        self,
        facts: TrialFacts,
        first: Observation,
        header: Mapping[str, Any],
        settings: ServeSettings,
    ) -> None:
        self.facts, self.first, self.header, self._settings = facts, first, header, settings
        self.latest = first
        self.ending: TrialEnding | None = None
        self.requests = self.idle_steps = 0
        self._left_at: float | None = None
        self._said_goodbye = False
        self._changed = threading.Condition()
        self._standstill = client_action(first.poses, first.fingers)
        self._action: ClientAction | None = None  # Waiting for a request to answer.
        self._is_acting = False  # The client has an action whose outcome it has not sent.
        self._wants_images = self._asked_for_images = self._is_released = False
        self._silent_since: float | None = None  # None while a request is held.
        self._last_reply: tuple[object, list[Any]] | None = None

    # The client's side

    def answer(
        self, observation: Observation, step: object, is_open: Callable[[], bool]
    ) -> list[Any]:
        """Take a request's observation, and wait for the `actions` to reply with.

        Args:
            observation: The request's observation.
            step: Its `step`, by which a request that is sent again after a reconnection is known.
            is_open: Returns whether the request's connection is still there.

        Raises:
            ClientError: If the observation does not fit the trial, or the trial has failed.
        """
        with self._changed:
            was_lost, self._left_at = self._left_at is not None, None
            self._silent_since = None
            self.requests += 1
            try:
                if was_lost and self._last_reply and self._last_reply[0] == step:
                    return self._last_reply[1]  # The reply was lost with the connection.
                needs_images = self._asked_for_images or not self.facts.has_adapter
                observation.require_like(self.first, with_images=needs_images)
                has_moved = self._is_acting or not self.facts.has_adapter
                if has_moved or observation.cameras:
                    self.latest = observation
                self._is_acting = self._asked_for_images = False
                self._wants_images &= not self.latest.cameras
                self._changed.notify_all()
                if reply := self._next_reply(is_open):
                    self._last_reply = step, reply
                return reply
            finally:
                self._silent_since = time.monotonic()

    def note_alive(self) -> None:
        """Note a heartbeat, which restarts the time that the client may be silent for."""
        with self._changed:
            self._silent_since = time.monotonic()

    def note_departure(self, *, said_goodbye: bool) -> None:
        """Note that the connection has gone. The trial goes on if the client is back in time."""
        with self._changed:
            self._left_at, self._said_goodbye = time.monotonic(), said_goodbye

    @property
    def departure(self) -> TrialEnding | None:
        """While the connection is gone: how the trial ends if the client does not come back."""
        if self._left_at is None:
            return None
        if not self._said_goodbye:
            limit_s = self._settings.client_timeout_s
            return TrialEnding(error=f"The client left, and was not back within {limit_s:g} s.")
        if self.facts.has_adapter:
            return TrialEnding(error="The client closed its connection in mid-trial.")
        return TrialEnding()  # That is how the usual loop ends its last trial.

    def end(self, ending: TrialEnding, last: Observation | None = None) -> None:
        """End the trial, unless it has ended. `last` is the scene at the end, if that was sent."""
        with self._changed:
            if self.ending is None:
                self.ending, self.latest = ending, last or self.latest
                self._changed.notify_all()

    # The robot's side

    def act(self, action: ClientAction) -> Observation:
        """Have the client take one action, and return the observation after it.

        If the client ends the trial with it, and sends no last observation, the one before stands.

        Raises:
            ClientError: If the client has failed.
            ToolError: If the trial ended before the client got the action.
        """
        with self._changed:
            self._action = None if self._is_released else action
            was_offered = self._action is not None
            self._changed.notify_all()
            self._wait_for(lambda: self._action is None and not self._is_acting)
            was_taken, self._action = was_offered and self._action is None, None
            self._raise_if_failed()
            if not was_taken or (self.ending and self.ending.by_server):
                raise ToolError("The trial is over, so the robot takes no more steps.")
            return self.latest

    def look(self) -> Observation:
        """Return the latest observation with its images, asking the client for them if need be.

        Raises:
            ClientError: If the client has failed, or the trial ended without them.
        """
        with self._changed:
            self._wants_images = not self.latest.cameras
            self._changed.notify_all()
            self._wait_for(lambda: bool(self.latest.cameras))
            if not self.latest.cameras:
                self._raise_if_failed()
                raise ClientError("The trial ended before the client sent these images.")
            return self.latest

    def release(self) -> None:
        """Tell the client that no action will follow, so that it judges the scene."""
        with self._changed:
            self._is_released = True
            self._changed.notify_all()

    def wait(self, timeout_s: float) -> TrialEnding | None:
        """Wait a while for the trial to end, and return its `ending`."""
        deadline = time.monotonic() + timeout_s
        with self._changed:
            self._wait_for(lambda: time.monotonic() >= deadline)
            return self.ending

    def _next_reply(self, is_open: Callable[[], bool]) -> list[Any]:
        """Hold a request until there is something to say. It is empty if the connection went."""
        has_adapter, hold_s = self.facts.has_adapter, self._settings.hold_s
        deadline = time.monotonic() + (min(hold_s, _ADAPTER_HOLD_S) if has_adapter else hold_s)

        def has_news() -> bool:
            has_order = self._action is not None or self._wants_images or self._is_released
            return has_order or time.monotonic() >= deadline or not is_open()

        self._wait_for(has_news)
        if self.ending:
            raise ClientError(self.ending.error or "The policy server has been closed.")
        if not is_open():
            return []
        if self._wants_images:
            self._asked_for_images = True
            return [{"order": "look"}]
        if self._action is not None:
            self._standstill, self._action, self._is_acting = self._action, None, True
            return [
                {"order": "act", "action": self._standstill} if has_adapter else self._standstill
            ]
        if has_adapter:
            done = {"order": "done", "action": self._standstill}
            return [done if self._is_released else {"order": "wait"}]
        if self._is_released:
            return [self._standstill] * _STANDSTILL_CHUNK
        self.idle_steps += 1
        return [self._standstill]

    def _wait_for(self, is_ready: Callable[[], bool]) -> None:
        """Wait for a condition or the trial's end, and end a trial whose client stays silent."""
        while not (self.ending or is_ready()):
            self._changed.wait(TICK_S)
            limit_s = self._settings.client_timeout_s
            if self._left_at and (departure := self.departure):
                grace_s = min(limit_s, _GOODBYE_GRACE_S) if self._said_goodbye else limit_s
                if time.monotonic() - self._left_at > grace_s:
                    self.end(departure)
            elif self._silent_since and time.monotonic() - self._silent_since > limit_s:
                error = f"The client sent nothing for {limit_s:g} s (--client-timeout-s)."
                self.end(TrialEnding(error=error))

    def _raise_if_failed(self) -> None:
        if self.ending and self.ending.error:
            raise ClientError(self.ending.error)
