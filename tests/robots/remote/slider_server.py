"""A robot for `server.py`: hands that only translate, and that can be told to misbehave."""

import os
import subprocess
import sys
import time

import numpy as np

DOWN = np.diag([1.0, -1.0, -1.0])


class OneWaySlider:
    def __init__(self, arms=("arm",), fault=None):
        self.arms, self.fault = arms, fault
        mount = {"base_position": [-0.5, 0, 0], "surface_z": 0.0, "max_opening": 0.08}
        self.spec = {
            "control_hz": 20,
            "cameras": {"top": {"width": 64, "height": 48}},
            "arms": dict.fromkeys(arms, mount),
        }

    def reset(self, seed):
        self.state = np.tile([0.01 * seed, 0, 0.3, -1], len(self.arms))
        return self._report() | {"instruction": f"lower a hand, from start {seed}"}

    def step(self, action):
        for hand, part in zip(self.state.reshape(-1, 4), action.reshape(-1, 7), strict=True):
            hand[:] = *(hand[:3] + 0.0125 * part[:3].clip(-1, 1)), part[6]
        return self._spoiled(self._report()) if self.state[2] < 0.2 else self._report()

    def capture(self, camera):
        colour = (np.arange(48 * 64 * 3) + 100 * self.state[2]).reshape(48, 64, 3).astype(np.uint8)
        if self.fault == "image":
            colour = colour[:10]
        place = {"position": [0, 0, 1], "rotation": DOWN, "focal": 60}
        return {"colour": colour, "depth": np.ones((48, 64), np.float32), **place}

    def describe(self):
        return {"pid": os.getpid(), "modules": list(sys.modules), "variables": list(os.environ)}

    def start_child(self):
        return subprocess.Popen(["sleep", "600"]).pid

    def hold_the_interpreter(self):
        sum(range(10**15))

    def _report(self):
        hands = {
            name: {"position": hand[:3], "rotation": DOWN, "opening": 0.08 * (hand[3] <= 0)}
            for name, hand in zip(self.arms, self.state.reshape(-1, 4), strict=True)
        }
        return {"state": self.state, "solved": self.state[2] < 0.1, "hands": hands}

    def _spoiled(self, report):
        if self.fault == "crash":
            print("the driver gave up", flush=True)
            os._exit(3)
        if self.fault == "hang":
            time.sleep(600)
        if self.fault == "raise":
            raise RuntimeError("joint 4 is\nhot")
        changes = {
            "nan": {"state": self.state * np.nan},
            "shape": {"state": self.state[:2]},
            "matrix": {"state": np.eye(2)},
            "no hands": {"hands": {}},
            "verdict": {"solved": "yes"},
        }
        return report | changes.get(self.fault, {})


class Slider(OneWaySlider):
    def restore(self, state):
        self.state = state
