"""A custom task's BDDL file."""

import contextlib
import shutil
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import rpent_nb as rp
from rpent_nb.cli import main
from rpent_nb.config.options import Options
from rpent_nb.env.task_lookup import find_task
from rpent_nb.robots.libero import bddl, bddl_validation, catalog, reference_env
from rpent_nb.testing import RobotConformance
from tests.helpers import KNOWN, write
from tests.robots.memory import free_closed_scenes

FILE = Path(__file__).with_name("task.bddl")
TEXT = FILE.read_text()


@pytest.fixture(autouse=True)
def _closed_scenes_are_freed(request):
    yield
    if request.node.get_closest_marker("slow"):
        free_closed_scenes()


def read(path):
    return find_task(Options.build(bddl=path))[1]


@pytest.mark.slow
class TestCustomTask(RobotConformance):
    options = {"bddl": FILE, "perception": "sim"}  # noqa: RUF012

    def solve(self, session):
        things = session.call("survey").data["objects"]
        session.robo.grasp(things["butter_1"]["xyz"])
        session.robo.place(np.add(things["plate_1"]["xyz"], [0, 0, 0.025]))

    def test_each_seed_is_stocks_reset(self):
        rules, starts = self.session._sim_thread.simulator.scene.rules, []
        for seed in (0, 50):
            env, ours = (
                reference_env.start_custom(self.session._sim_thread.task, seed),
                rules.layout(seed),
            )
            assert np.allclose(ours.qpos, env.sim.data.qpos, rtol=0, atol=1e-6)
            assert np.allclose(ours.fixture_poses[:, :3], env.sim.model.body_pos[rules.fixtures])
            starts.append(ours.qpos)
            env.close()
            del env
            free_closed_scenes()
        assert np.abs(starts[0] - starts[1]).max() > 0.005

    def test_a_plan_is_recorded_and_swept(self):
        self.solve(self.session)
        assert self.session.record_plan("memory").parent.name == "bddl_task"
        mine = shutil.copy(FILE, "task.bddl")
        options = {"planner": "flash", "memory_dir": "memory", "output_dir": "s", "quiet": True}
        frame = rp.sweep(bddl=mine, seeds="1-2", workers=1, **options).to_dataframe()
        assert frame.environment_success.tolist() == [True, True]
        write(mine, TEXT.replace("-0.15", "-0.16"))
        with pytest.raises(rp.UsageError, match=r"the content of bddl .* has changed"):
            rp.sweep(bddl=mine, seeds="3", **options)


@pytest.mark.slow
def test_a_run_outlives_its_file():
    path = write("My Task (2).BDDL", TEXT)
    with rp.Session(**KNOWN) as session:
        session.reset(bddl=path)
        path.unlink()
        session.reset(seed=2)
        seen = session.robo.release().images.render("agentview", 32)
        folder = session.output_dir
        assert (session.result.suite, session.result.task) == ("bddl_my_task_2", 0)
        session.reset(suite="libero_object_swap", task=2)
    saved = rp.load(shutil.move(folder, "moved"))
    assert saved.result.instruction == "put the butter on the plate"
    assert np.array_equal(saved.trace[0].result.images.render("agentview", 32), seen)


@pytest.mark.parametrize(
    "content",
    [
        TEXT.encode("utf-8-sig"),
        TEXT.encode("utf-16"),
        TEXT.replace("\n", "\r\n").encode(),
        TEXT.replace("\n", "\r").encode(),
        TEXT.replace(" ", "\t").encode(),
        TEXT.replace(" ", "\N{NO-BREAK SPACE}").encode(),
        TEXT.upper().encode(),
        ("; (a note\n\n" + TEXT.replace("\n", " ; é ) (:language no)\n\n")).encode(),
    ],
)
def test_a_file_as_people_save_it_reads_the_same(content):
    Path("task.bddl").write_bytes(content)
    assert (read("task.bddl").text, read("task.bddl").instruction) == (
        read(FILE).text,
        "put the butter on the plate",
    )


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("- butter", "- buter", "Line 14: No kind of object 'buter'. Did you mean butter?"),
        ("(On butter_1 plate_1)", "(On butter_2 plate_1)", "Line 27: No object 'butter_2'. Did"),
        ("main_table_plate_region", "plate_region", "Line 23: No object or region 'plate_region'"),
        ("top_side", "roof", "Line 9: For cabinet_1: No region 'roof'."),
        ("(Open cabinet_1_top_region)", "(Turnon cabinet_1)", "Line 21: (turnon does not apply"),
        ("(Open cabinet_1_top_region)", "(Open plate_1)", "Line 21: (open does not apply"),
        ("(And (On", "(Or (On", "Line 27: LIBERO has no (or here."),
        ("(And (On", "(And (Near", "Line 27: No predicate 'near'."),
        ("(On butter_1 plate_1)", "(In butter_1 plate_1)", "Line 27: (in takes an object's region"),
        ("(On milk_1 bowl_2)", "(On milk_1 milk_1)", "Line 26: milk_1 must be placed before"),
        ("bowl_2 - ", "bowl_1 - ", "Line 17: bowl_1 is declared twice."),
        ("milk_1 - milk)", "milk_1)", "Line 18: milk_1 has no kind."),
        ("-0.15 0.05 ", "-0.15 ", "Line 5: :ranges takes 4 numbers, not 3."),
        ("-0.15 0.05", "0.15 0.05", "Line 5: A range is (x_min y_min x_max y_max)"),
        ("(pi pi)", "(pi open)", "Line 7: 'open' is no number"),
        ("(pi pi)", "(pi nan)", "Line 7: 'nan' is no number"),
        (":objects", ":object", "Line 13: No section ':object'. Did you mean :objects?"),
        ("Tabletop", "Desk", "Line 1: No problem 'libero_desk_manipulation'."),
        ("wooden_cabinet)", "wooden_cabinet", "Line 10: This ( is never closed."),
        (
            "(On plate_1 main_table_plate_region)",
            "(On plate_1 x",
            "Line 23: This ( is never closed.",
        ),
        ("wooden_cabinet)", "wooden_cabinet))", "Line 13: '(' follows the last ). "),
        ("(:language Put the butter on the plate)", "", "Line 1: The task has no (:language"),
        (TEXT, "", "It is empty."),
        (TEXT, "(" * 9999, "Line 1: The parentheses are nested too deeply."),
        (TEXT, " " * 100_001, "the limit is 100,000"),
    ],
    ids=lambda text: text[:20],
)
def test_a_bad_file_is_refused_by_its_line(old, new, message, capsys):
    write("bad.bddl", TEXT.replace(old, new))
    assert main(["--bddl", "bad.bddl", "--planner", "flash"]) == 2
    said = capsys.readouterr().err
    assert "bad.bddl" in said
    assert message in said
    assert not Path("runs").exists()


@given(st.integers(0, len(TEXT)), st.integers(0, 30), st.text("()-; \nab:1", max_size=3))
def test_no_edit_crashes_the_reader(start, length, put):
    with contextlib.suppress(rp.UsageError):
        bddl_validation.check_names(
            problem := bddl.parse(TEXT[:start] + put + TEXT[start + length :])
        )
        assert bddl.write(bddl.parse(bddl.write(problem))) == bddl.write(problem)


@pytest.mark.slow
def test_objects_that_do_not_fit_are_named():
    crowded = TEXT.replace("(On bowl_2 cabinet_1_top_side)", "(In bowl_2 cabinet_1_top_region)")
    with pytest.raises(rp.UsageError, match="With seed 0 there is no room for bowl_2"):
        rp.Session(bddl=write("crowded.bddl", crowded), output_dir="a")
    assert not Path("a").exists()


@pytest.mark.parametrize("suite", ["libero_90", "libero_10", *catalog.LEADERBOARD])
def test_liberos_own_files_are_accepted(suite):
    for task in catalog.tasks(suite):
        bddl_validation.check_names(problem := bddl.parse(task.task_file.read_text()))
        assert problem.instruction == task.instruction


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"suite": "libero_goal"}, "Give --suite or --bddl, not both"),
        ({"task": 1}, "has only task 0"),
        ({"robot": "robosuite"}, "--bddl is for --robot libero"),
        ({"bddl": "missing.bddl"}, "No file missing.bddl"),
    ],
)
def test_options_that_contradict_the_file_are_refused(options, message):
    with pytest.raises(rp.UsageError, match=message):
        rp.Session(**{"bddl": FILE, **options})
