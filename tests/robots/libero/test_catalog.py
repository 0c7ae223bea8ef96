import pytest

import rpent_nb as rp
from rpent_nb.robots.libero import Libero, catalog, package
from rpent_nb.robots.mujoco_sim import setup


def test_the_instruction_comes_from_the_task_file():
    assert "bowl" in package.reference_suite("libero_goal_task").get_task(1).language
    assert Libero().task("libero_goal_task", 1).instruction == "put the plate on the stove"


def test_the_standard_and_the_pro_suites_are_whole():
    for base in ("spatial", "object", "goal", "10"):
        for change in ("", "_swap", "_task", "_lan", "_object"):
            assert len(catalog.tasks(f"libero_{base}{change}")) == 10
    assert len(catalog.tasks("libero_90")) == 90


def test_tasks_keep_liberos_numbers():
    for suite in catalog.suites():
        stock = package.reference_suite(suite)
        for task in catalog.tasks(suite):
            assert task.task_file.samefile(stock.get_task_bddl_file_path(task.index))


@pytest.mark.parametrize(
    "suite", ["libero_goal_env", "libero_object_with_trigger", "libero_goal_with_red_box"]
)
def test_a_suite_without_tasks_states_or_models_is_not_offered(suite):
    assert suite in package.task_files()
    assert suite not in catalog.suites()
    with pytest.raises(rp.UsageError, match="No suite"):
        Libero().suite(suite)


def test_an_empty_state_file_drops_its_task_alone():
    files = package.task_files()["libero_10_with_milk"]
    empty = {i for i, (_, states) in enumerate(files) if len(package.initial_states(states)) == 0}
    assert empty
    assert {task.index for task in catalog.tasks("libero_10_with_milk")} == set(range(10)) - empty
    with pytest.raises(rp.UsageError, match=f"No task {min(empty)}"):
        Libero().task("libero_10_with_milk", min(empty))


def test_a_seed_without_an_initial_state_is_refused():
    with pytest.raises(rp.UsageError, match="10 initial states, so seed % 50 must be 0-9"):
        Libero().task("libero_goal_with_milk", 0, seed=10)


def test_another_mujoco_is_warned_of(monkeypatch):
    monkeypatch.setattr(setup, "MUJOCO_VERSION", "1.0")
    with pytest.warns(UserWarning, match="only 1.0 matches"):
        setup.prepare.__wrapped__()
