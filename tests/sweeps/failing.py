"""Two planners for the stub robot that fail in known ways, and a sweep of them."""

import rpent_nb as rp
from rpent_nb.testing.stub.world import BASKET, OBJECTS
from tests.helpers import read_json

MARKUP = '=1+1 <img src=x onerror="window.hacked=1">'
MILK = 4
LOOK = ("view_env_state", {})
CLAIM = ("finish", {"status": "success"})


def carry(index, to=OBJECTS[BASKET].xy):
    """Calls that put an object somewhere, with seed 0. The third one takes hold of it."""
    xy, height = OBJECTS[index].xy, OBJECTS[index].half_size[2]
    return [
        ("move_to", {"xyz": [*xy, 0.25], "gripper": -1}),
        ("move_to", {"xyz": [*xy, height], "gripper": -1}),
        ("set_gripper", {"gripper": 1, "steps": 12}),
        ("move_to", {"xyz": [*xy, 0.3], "gripper": 1}),
        ("move_to", {"xyz": [*to, 0.3], "gripper": 1}),
        ("move_to", {"xyz": [*to, height + 0.02], "gripper": 1}),
        ("set_gripper", {"gripper": -1, "steps": 20}),
    ]


class Careful(rp.Planner):
    """Solves tasks 0 to 2, and gives up on task 3."""

    def calls(self, task):
        return [("finish", {"status": "stuck"})] if task == 3 else [LOOK, *carry(task), CLAIM]

    async def run(self, *, prompt_bundle, toolkit, output_dir):
        for name, arguments in self.calls(read_json(output_dir / "result.json")["task"]):
            toolkit.dispatch(name, **arguments)


class Sloppy(Careful):
    """Takes the milk in task 1, and makes only bad calls in task 2. It always claims success."""

    def calls(self, task):
        bad = [("grasp", {}), (MARKUP, {}), ("move_to", {"xyz": [1]}), ("move_to", {"xyz": [2]})]
        return [LOOK, *{1: carry(MILK), 2: bad}.get(task, carry(task)), CLAIM]


def run_sweep(directory):
    configs = {
        "careful": {"planner": Careful},
        "sloppy": {"planner": Sloppy, "disabled_tools": ["grasp"]},
    }
    episodes = {"robot": "stub", "suite": "stub_basket", "tasks": range(4), "seeds": 0}
    return rp.sweep(**episodes, config=configs, workers=1, quiet=True, output_dir=directory)
