"""Task files with slips that unmodified LIBERO passes over."""

import warnings
from pathlib import Path

import numpy as np
import pytest

import rpent_nb as rp
from rpent_nb.config.options import Options
from rpent_nb.env.task_lookup import find_task
from rpent_nb.robots.libero import bddl, bddl_validation, build, catalog, package
from rpent_nb.robots.robosuite_common.package import seeded
from tests.helpers import write
from tests.robots.memory import free_closed_scenes

TEXT = Path(__file__).with_name("task.bddl").read_text()
LAST_CLAUSE = "(On milk_1 bowl_2)"


def checked(text):
    problem = bddl.parse(text)
    bddl_validation.check_names(problem)
    return problem


@pytest.mark.parametrize(
    ("old", "new", "slip"),
    [
        ("(:init", "(:notes a (b)) (:init", "Line 19: No section ':notes'."),
        ("(:init", "# so far\n(:init", "Line 19: '#' is skipped."),
        ("(:init", "(:obj_of_interest butter_2) (:init", "'butter_2' is not declared"),
        ("(:goal", "(:init (On a b)) (:goal", "Line 27: This is the second (:init. It is skipped."),
        ("butter_1 - ", "butter_1 butter_1 - ", "Line 14: butter_1 is declared twice."),
        ("butter_1 - ", "butter_1 - butter butter_1 - ", "Line 14: butter_1 is declared twice."),
        ("butter_1 - ", "spare - butter butter_1 - ", "Line 14: spare is left out"),
        (LAST_CLAUSE, "(On milk_1 bowl_2 plate_1)", "Line 26: (on takes 2 of the names, not 3."),
        (LAST_CLAUSE, f"{LAST_CLAUSE} (Not (Open a))", "Line 26: No predicate 'not'."),
        (LAST_CLAUSE, f"{LAST_CLAUSE} (Open oven_1)", "Line 26: No object or region 'oven_1'."),
        (LAST_CLAUSE, f"{LAST_CLAUSE} (In milk_1 bowl_1)", "Line 26: (in takes an object's"),
        ("plate_1)))", "plate_1)) (Up milk_1))", "Line 27: This is outside the goal's (And"),
        ("((pi pi))", "((2*np.pi*0.5))", "Line 7: :yaw_rotation takes ((low high))."),
        (
            "(:regions",
            "(:regions (butter_region (:target main_table) (:ranges ((0 0 1 1))))",
            "Line 5: There are two regions named main_table_butter_region.",
        ),
    ],
    ids=lambda text: text[:20],
)
def test_a_slip_is_named_and_leaves_the_task_as_it_was(old, new, slip):
    problem = checked(TEXT.replace(old, new))
    (message,) = problem.slips.messages
    assert slip in message
    assert bddl.write(problem) == bddl.write(checked(TEXT))


@pytest.mark.parametrize(
    ("old", "new", "slip"),
    [
        (LAST_CLAUSE, "", "Line 18: milk_1 has no place."),
        (LAST_CLAUSE, "(On milk_1 cabinet_1)", "Line 26: Nothing can start on the fixture"),
        ("main_table", "desk", "Line 11: The room has one table. desk is taken to mean main_table"),
        ("(pi pi)", "(180 180)", "Line 7: The angle 180 is taken as radians"),
        ("(And (On butter_1 plate_1))", "(Up milk_1) (Up bowl_1)", "Line 27: Put (And around"),
    ],
    ids=lambda text: text[:20],
)
def test_other_slips_load_too(old, new, slip):
    assert any(slip in message for message in checked(TEXT.replace(old, new)).slips.messages)


@pytest.mark.parametrize(
    ("old", "new", "error"),
    [
        ("(On plate_1 main_table_plate_region)", "", "plate_1 has no place.*The goal needs it"),
        ("(On bowl_2 cabinet_1_top_side)", "", "bowl_2 must be placed before milk_1"),
        (LAST_CLAUSE, LAST_CLAUSE * 2, "milk_1 is placed twice"),
        (LAST_CLAUSE, "(On milk_2 bowl_2)", "No object 'milk_2'"),
        (LAST_CLAUSE, "(On milk_1)", "takes 2 of the names, not 1"),
        (LAST_CLAUSE, "(In milk_1 main_table_plate_region)", "takes an object's region"),
        (LAST_CLAUSE, "(Open a)" * 500, "the limit is 500 items"),
        ("(:init", "(:scene_properties (a (:floor b))) (:init", "LIBERO fails on"),
    ],
    ids=lambda text: text[:20],
)
def test_what_is_not_harmless_is_refused(old, new, error):
    with pytest.raises(rp.UsageError, match=error):
        checked(TEXT.replace(old, new))


def test_a_region_of_an_undeclared_object_is_a_slip_only_if_a_clause_has_it():
    text = TEXT.replace("(:regions", "(:regions (lid (:target pot_1))")
    assert checked(text).slips.messages == []  # LIBERO's own files have such regions.
    assert checked(text.replace("(:init", "(:init (Open pot_1_lid)")).slips.messages == [
        "Line 19: pot_1 is not declared. The clause has no effect."
    ]


def test_a_clean_file_has_no_slip():
    texts = [TEXT, catalog.tasks("libero_goal")[0].task_file.read_text()]
    assert [checked(text).slips.messages for text in texts] == [[], []]


@pytest.mark.slow
def test_a_file_with_slips_starts_as_in_unmodified_libero():
    text = (
        TEXT.replace("bowl_1 - akita_black_bowl", "")
        .replace("bowl_2 - ", "bowl_1 bowl_2 bowl_2 - ")
        .replace("milk_1", "Milk-1")
        .replace("(On Milk-1 bowl_2)", "(Near a b) (Open cabinet_1_top_side)")
        .replace("0.18))))", "0.18))) (:ranges ((-0.2 0.2 -0.18 0.22))))", 1)
    )
    path = write("slips.bddl", text)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        _, task = find_task(Options.build(bddl=path))
    ours = build.build_scene(task).rules.layout(1)
    said = "\n".join(str(warning.message) for warning in caught)
    assert "Line 18: milk-1 has no place" in said
    assert "Line 26: (open does not apply to cabinet_1_top_side" in said
    env = package.make_env(path)  # LIBERO reads the user's own text.
    with seeded(1):
        env.reset()
    assert np.allclose(ours.qpos, env.sim.data.qpos, rtol=0, atol=1e-6)
    env.close()
    del env
    free_closed_scenes()
