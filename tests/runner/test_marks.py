"""A planner that goes round the tools is marked. With `hide_success`, none hears the verdict."""

import asyncio
import json
import re
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

import rpent_nb as rp
from rpent_nb.env.camera import Orbit
from rpent_nb.testing import Reply, StubRobot, call
from tests.env.plugins import registered, stub_session
from tests.helpers import (
    FINISH,
    KNOWN_CALLS,
    LOOK,
    cell,
    grip,
    known_code,
    planner,
    run,
    run_log,
    scripted,
    write,
)


def in_a_thread(read):
    with ThreadPoolExecutor() as pool:
        pool.submit(read).result()


WAYS_ROUND = {
    "sim": lambda s, toolkit, held: s.sim.data,
    "held sim": lambda s, toolkit, held: held.data,
    "held sim's camera": lambda s, toolkit, held: held.render(size=32),
    "own thread": lambda s, toolkit, held: in_a_thread(lambda: held.model),
    "preview": lambda s, toolkit, held: s.preview("release"),
    "snapshot": lambda s, toolkit, held: toolkit.observe().images.state,
    "source": lambda s, toolkit, held: toolkit.observe().images.source.state,
    "free camera": lambda s, toolkit, held: toolkit.observe().images.render(Orbit(), 32),
    "free depth": lambda s, toolkit, held: toolkit.observe().images.depth(Orbit(), 32),
    "saved state": lambda s, toolkit, held: rp.load(s.output_dir).state(0),
}


@pytest.mark.parametrize("way", WAYS_ROUND)
def test_a_planner_that_goes_round_the_tools_is_privileged(session, way):
    held = session.sim
    result = session.run(planner=planner(lambda toolkit: WAYS_ROUND[way](session, toolkit, held)))
    assert (result.planner_error, result.privileged) == (None, True)
    assert "so the run is privileged" in run_log(session)


def test_so_is_one_that_previews_through_the_toolkit_or_reads_in_a_task(session):
    class Concurrent(rp.Planner):
        async def run(self, *, prompt_bundle, toolkit, output_dir):
            await asyncio.create_task(asyncio.to_thread(lambda: session.sim))

    def preview(toolkit):
        with pytest.warns(DeprecationWarning, match="deprecated"):
            toolkit.preview(toolkit.check("release", {}), raising=True)

    for one in (Concurrent(), planner(preview)):
        session.reset()
        assert session.run(planner=one).privileged


def test_what_a_person_looks_at_during_a_run_marks_nothing(session):
    def look(_=None):
        session.sim.render(Orbit(), 32)
        session.preview("release")
        return True

    def body(toolkit):
        images = toolkit.dispatch("set_gripper", gripper=1, steps=1).images
        images.render("wrist", 32), images.depth("wrist", 32), session.success

    asked = threading.Event()
    earlier = threading.Thread(target=lambda: asked.wait(60) and look())
    earlier.start()
    session.subscribe(lambda event: session.sim)
    running = session.start(planner=planner(body), break_on=look)
    running.next(60)
    look(), running.preview(), asked.set(), earlier.join()
    running.resume()
    result = running.wait(60)
    assert (result.planner_error, result.marks) == (None, [])


def test_a_plans_source_is_in_every_header(session):
    def body(toolkit):
        toolkit.report_plan(author="a model", seed=3, privileged=True)

    result = session.run(planner=planner(body))
    assert result.plan_source.model_dump() == {"author": "a model", "seed": 3, "privileged": True}
    saved = rp.load(session.output_dir)
    for text in (result.byline, result._repr_html_(), *map(repr, (session, saved, saved.branches))):
        assert "plan written with ground truth" in text
    assert (result.privileged, result.verdict) == (False, "not solved, no_tool_call")


def test_a_benchmarks_scene_that_was_changed_from_python_is_marked():
    class Altered(StubRobot):
        def inputs_changed(self, task):
            return False

        def customizations(self, task=None):
            return ["the object milk"]

    with registered(altered=Altered), stub_session("altered") as s:
        assert (s.result.scene_changes, s.result.marks) == (["the object milk"], ["altered scene"])


@pytest.mark.slow
def test_a_goal_that_holds_at_the_start_draws_a_warning_and_a_mark():
    write(
        "rest.bddl",
        """(define (problem LIBERO_Tabletop_Manipulation) (:domain robosuite)
        (:language leave the milk where it is)
        (:regions (spot (:target main_table) (:ranges ((-0.12 0.0 0.02 0.14)))))
        (:fixtures main_table - table) (:objects milk_1 - milk)
        (:init (On milk_1 main_table_spot)) (:goal (And (On milk_1 main_table_spot))))""",
    )
    with pytest.warns(UserWarning, match="goal holds before"):
        s = rp.Session(bddl="rest.bddl", no_images=True)
    with s:
        with pytest.warns(UserWarning, match="goal holds before"):
            s.reset(seed=1)
        result = s.run(planner=scripted(grip(1, -1)))
    assert result.verdict == "solved, finish(stuck), solved at start"
    assert "goal holds before" in rp.load(s.output_dir).result.warnings[0]


@pytest.mark.parametrize("mode", ["tools", "code"])
def test_hidden_success_reaches_the_model_by_no_route(session, mode):
    @session.tool(privileged=False)
    def nudge(robo, sim) -> dict:
        return {"inner": robo.release().data, "raw": sim.step([0] * 7)}

    script = [Reply(calls=KNOWN_CALLS), LOOK, call("nudge"), FINISH]
    if mode == "code":
        script = [cell(known_code()), cell("print(robo.nudge().data, robo.release())"), FINISH]
    options = {"policy_mode": mode, "no_images": True, "memory_dir": "memory"}
    result, requests = run(session, script, hide_success=True, **options)
    assert result.verdict == "solved, finish(stuck)"
    sent = json.dumps(requests[-1].body)
    assert not re.search(
        r"[`'\"]success\W{1,4}(true|false)|`success`|, success\b|said so", sent, re.I
    )
    assert re.search(r"raw\W+false", sent, re.I)
    assert not any("success" in c.result.data for c in session.trace)
    assert "solved" in session.trace[-2].outcome  # A person still sees it.
    session.reset()
    assert session.run(replay=result.output_dir).options["hide_success"]


@pytest.mark.parametrize(
    "read",
    [
        lambda s: s.success,
        lambda s: s.trace,
        lambda s: s.prompts(),
        lambda s: s.robo.view_env_state(),
    ],
)
def test_a_python_planner_that_reads_the_hidden_verdict_is_privileged(session, read):
    assert session.run(planner=planner(lambda _: read(session)), hide_success=True).privileged


def test_so_is_a_tool_that_does(session):
    @session.tool(privileged=False)
    def done() -> bool:
        return session.success

    asking = scripted(*call("done").calls)
    assert not session.run(planner=asking).privileged
    assert session.run(planner=asking, hide_success=True).privileged


def test_a_fork_that_hides_success_too_late_says_so(session):
    session.run(planner=scripted(grip(1)))
    with pytest.warns(UserWarning, match="earlier conversation has shown it"):
        assert session.fork(1, hide_success=True).wait(60).warnings


@pytest.mark.on_libero
def test_flash_says_where_its_plan_came_from_and_needs_no_verdict(session):
    result = session.run(planner="flash", hide_success=True)
    assert (result.verdict, result.plan_source.privileged) == ("solved, finish(success)", True)
    assert "flash (plan written with ground truth)" in result.byline
    assert run(session, [FINISH], no_images=True)[0].marks == ["assisted"]
