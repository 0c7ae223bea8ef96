"""RoboCasa's unmodified environment, timed in its own process for `robocasa_speed.py`."""

import sys
import time
from typing import Any

CAMERAS = ["robot0_agentview_left", "robot0_agentview_right", "robot0_eye_in_hand"]


class TimedKitchen:
    """The environment, with its three cameras on if `camera_size` is given."""

    def __init__(self, server_folder: str, camera_size: int | None, **settings: Any) -> None:
        sys.path.insert(0, server_folder)
        from make_env import make_env

        if camera_size:
            settings |= {"has_offscreen_renderer": True, "use_camera_obs": True}
            settings |= {"camera_names": CAMERAS}
            settings |= {"camera_heights": camera_size, "camera_widths": camera_size}
        self.env = make_env(**settings)
        self.spec: dict[str, Any] = {}

    def seconds(self, actions: Any) -> float:
        """Take some actions, and return how long they took here."""
        began = time.perf_counter()
        for action in actions:
            self.env.step(action.copy())
        return time.perf_counter() - began

    def solved(self) -> bool:
        """Return RoboCasa's verdict."""
        return bool(self.env._check_success())
