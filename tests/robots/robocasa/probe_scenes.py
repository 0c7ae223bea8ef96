"""Build some kitchens and print facts about them as JSON. It runs in RoboCasa's Python."""

import hashlib
import json
import random
import sys

import numpy as np
from list_tasks import list_tasks

sys.path.insert(0, sys.argv[1])
import make_env


def describe(env):
    model = env.sim.model
    arrays = env.sim.data.qpos, model.geom_pos, model.geom_size, model.body_pos
    scene = hashlib.sha256(b"".join(array.tobytes() for array in arrays)).hexdigest()
    return {"scene": scene, "instruction": env.get_ep_meta()["lang"], "layout": int(env.layout_id)}


def drive_forward_after_turning(env):
    """Return how far the base turned, and where it then went, in its own frame."""
    base = env.sim.data._data.body("mobilebase0_base")

    def drive(forward, yaw, steps):
        for _ in range(steps):
            env.step(np.array([0, 0, 0, 0, 0, 0, -1, forward, 0, yaw, 0, 1], float))
        return base.xpos.copy(), base.xmat.reshape(3, 3).copy()

    _, first = drive(-1, 0, 8)
    drive(0, 1, 10)
    start, turned = drive(0, 0, 3)
    end, _ = drive(-1, 0, 6)
    return float(np.arccos(first[:, 0] @ turned[:, 0])), (turned.T @ (end - start)).tolist()


def refusal(*arguments):
    try:
        make_env.make_env(*arguments)
    except ValueError as error:
        return str(error)


first = describe(make_env.make_env("PickPlaceCounterToSink", "target", 1, True))
other = make_env.make_env("NavigateKitchen", "pretrain", 0, True)
facts = {"first": first, "other": describe(other), "drive": drive_forward_after_turning(other)}
random.random(), np.random.random()
facts["again"] = describe(make_env.make_env("PickPlaceCounterToSink", "target", 1, True))
facts["no_task"] = refusal("OpenSesame", "target", 0, True)
facts["no_split"] = refusal("OpenDrawer", "test", 0, True)
make_env.STAND_IN_LIMIT_S = 0.01
facts["out_of_time"] = refusal("OpenDrawer", "target", 0, True)
print(json.dumps(facts | {"catalog": list_tasks()}))
