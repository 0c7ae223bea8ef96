import json
from pathlib import Path

import numpy as np
import pytest

import rpent_nb as rp
from rpent_nb.cli import main
from tests.helpers import KNOWN_CALLS, move_object, write

READINGS = {"the salad dressing": [-0.19, -0.08], "the inside of the basket": [0.02, 0.25]}
PLAN = "memory/flash/object_swap_t2_plan.json"


def their_entry(call):
    entry = {"action": call.name, "arguments": dict(call.arguments)}
    if xyz := call.arguments.get("xyz"):
        phrase = min(READINGS, key=lambda key: np.hypot(*np.subtract(READINGS[key], xyz[:2])))
        entry |= {"anchor": phrase, "offset": np.subtract(xyz[:2], READINGS[phrase]).tolist()}
    return entry


def their_files(change=lambda plan, anchors: None):
    """The known episode, in RPent's format."""
    plan = {"task": "object/swap_t2", "language": "x", "source": {"cell": "object_swap_t2_s0"}}
    plan["plan"] = [{"action": "segment", "arguments": {}}, *map(their_entry, KNOWN_CALLS)]
    for entry in plan["plan"][4:-1]:
        entry["arguments"]["gripper"] = 1
    anchors = [
        {"phrase": phrase, "locator": "molmo", "score": None, "median_xy": xy, "z_top": z}
        for (phrase, xy), z in zip(READINGS.items(), (0.14, 0.0), strict=True)
    ]
    change(plan, anchors)
    write(PLAN, "\ufeff" + json.dumps(plan, indent=1).replace("\n", "\r\n"))
    write(PLAN.replace("_plan", "_anchors"), json.dumps({"anchors": anchors}))


@pytest.mark.on_libero
def test_rpents_plan_is_imported_and_follows_objects_by_camera(session):
    their_files(lambda plan, _: plan["plan"][1]["arguments"].update(wobble=0.1))
    with pytest.warns(UserWarning, match=r"move_to has no \['wobble'\]"):
        (path,) = rp.import_plans("memory")
    plan = rp.load_plan(path)
    assert list(plan.anchors) == ["salad_dressing_1", "basket_1"]
    targets = [plan.recorded_arguments(step).get("xyz") for step in plan.steps]
    assert targets == [call.arguments.get("xyz") for call in KNOWN_CALLS]

    session.reset(seed=1)
    move_object(session, "salad_dressing_1", dx=0.1)
    result = session.run(planner="flash", memory_dir="memory")
    assert (result.environment_success, result.privileged) == (True, False)
    assert main(["flash", "import", PLAN]) == 2


@pytest.mark.on_libero
def test_a_pick_is_left_to_the_policy_and_tried_again(session):
    def with_pick(plan, _):
        plan["plan"][3:5] = [{"action": "pi0_pick", "arguments": {"prompt": "x", "max_chunks": 1}}]

    def policy(observation):
        asked.append(observation)
        return [[0, 0, 0, 0, 0, 0, 1]] * 12 + [[0, 0, len(asked) - 1, 0, 0, 0, 1]] * 14

    asked = []
    their_files(with_pick)
    result = session.run(
        planner="flash", memory_dir="memory", vla=policy
    )  # Converted as it starts.
    assert (result.environment_success, result.privileged) == (True, False)
    assert len(list(Path("memory").rglob("*.json"))) == 2
    assert [c.result.data["picked"] for c in session.trace if c.tool == "pi0_pick"] == [False, True]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda plan, _: plan.pop("plan"), "plan is required"),
        (lambda plan, _: plan["plan"][1].update(action="dance"), "plan[1]: No action 'dance'"),
        (lambda plan, _: plan["plan"][1].update(anchor="cup"), "plan[1]: No anchor 'cup'"),
        (lambda plan, _: plan["plan"][1].pop("offset"), "needs an offset"),
        (lambda plan, _: plan["plan"][1]["arguments"].update(xyz=[0]), "not three numbers"),
        (lambda plan, _: plan.update(task="object/swap_t12"), "No task 12"),
        (lambda _, anchors: anchors[0].update(median_xy=[float("nan"), 0]), "median_xy"),
    ],
)
def test_a_bad_file_is_refused_and_nothing_is_written(change, message):
    their_files(change)
    with pytest.raises(rp.UsageError) as error:
        rp.import_plans(PLAN)
    assert message in str(error.value)
    assert len(list(Path("memory").rglob("*.json"))) == 2


def test_the_anchors_file_must_be_there():
    their_files()
    Path(PLAN.replace("_plan", "_anchors")).unlink()
    with pytest.raises(rp.UsageError, match=r"No file .*object_swap_t2_anchors\.json"):
        rp.import_plans(PLAN)
    with pytest.raises(rp.UsageError, match=r"No file .*object_swap_t2_anchors\.json"):
        rp.load_plan(suite="libero_object_swap", task=2, memory_dir="memory")
