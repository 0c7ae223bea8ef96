"""What a task keeps outside MuJoCo comes back after a rewind, through a state's numbers."""

from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from rpent_nb.robots.arm.omron import OmronDrive
from rpent_nb.robots.robocasa.server import state_format
from rpent_nb.robots.robocasa.server.task_memory import AttributeChanges

SCALARS = (
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | st.text(max_size=9)
)
VALUES = st.recursive(
    SCALARS,
    lambda inner: (
        st.lists(inner, max_size=3)
        | st.tuples(inner)
        | st.sets(st.integers(), max_size=3)
        | st.dictionaries(st.integers() | st.text(max_size=3), inner, max_size=3)
    ),
    max_leaves=6,
)


def through_a_state(changes):
    numbers = state_format.pack({"python": changes})
    assert np.isfinite(numbers).all()
    return state_format.unpack(numbers)["python"]


@given(VALUES, VALUES, VALUES)
def test_any_plain_attribute_is_restored(first, second, third):
    task = SimpleNamespace(value=first, fixture=object())
    memory = AttributeChanges({"task": task})
    start = through_a_state(memory.read())
    task.value = task.added = second
    middle = through_a_state(memory.read())
    task.value = task.added = third
    memory.restore(middle)
    assert (task.value, task.added) == (second, second)
    memory.restore(start)
    assert task.value == first
    assert not hasattr(task, "added")


def test_a_change_in_place_is_restored():
    toaster = SimpleNamespace(slots={0: {"on": False}}, heat=np.zeros(2, np.float32))
    memory = AttributeChanges({"toaster": toaster})
    toaster.slots[0]["on"], toaster.heat[1] = True, 0.1
    hot = through_a_state(memory.read())
    memory.restore([])
    assert (toaster.slots, toaster.heat.tolist()) == ({0: {"on": False}}, [0, 0])
    memory.restore(hot)
    assert (toaster.slots, toaster.heat[1]) == ({0: {"on": True}}, np.float32(0.1))


def test_too_much_to_remember_is_refused():
    with pytest.raises(OverflowError, match="of at most 2400"):
        state_format.pack({"python": np.random.default_rng(0).random(1000).tolist()})


@given(*[st.floats(-1, 1)] * 3, st.floats(-7, 7))
def test_the_bases_actions_stay_in_robocasas_range(forward, lateral, turn, heading):
    drive, offset = OmronDrive(start_heading=1.0), np.array([forward, lateral, turn]) * 3
    assert np.abs(drive.base_action(heading, forward, lateral, turn, 1)).max() <= 1
    assert np.abs(drive.arm_action(heading, offset, offset, 1)).max() <= 1
