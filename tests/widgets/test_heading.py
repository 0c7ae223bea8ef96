import threading

import pytest
from playwright.sync_api import expect

import rpent_nb as rp
from rpent_nb.record.run_record import format_cost
from rpent_nb.session.episode_view import EpisodeView
from rpent_nb.testing import Reply, ToolCall
from rpent_nb.widgets.html.saved_place import SavedPlace
from rpent_nb.widgets.state.view_model import ViewModel
from tests.browser import press
from tests.helpers import run

MARKUP = '<img src=x onerror="window.hacked=1">'


@pytest.mark.slow
def test_it_describes_the_branch_in_view_and_the_whole_episodes_cost(session, page_on):
    give_up = ToolCall("finish", {"status": "failure", "summary": "No."})
    script = [Reply(calls=[ToolCall("set_gripper", {"gripper": 1})]), Reply(calls=[give_up])]
    run(session, script, model="claude-sonnet-4-5")
    failed = session.result
    session.rewind(0)
    session.run(planner="oracle")
    solved = session.result
    assert solved.total_cost == failed.total_cost > 0

    page = page_on(session)
    verdict, byline = page.locator(".rp-verdict"), page.locator(".rp-byline")
    expect(verdict).to_have_text(solved.verdict)
    expect(verdict).to_contain_class("rp-solved")
    expect(byline).to_contain_text(f"On branch-2: {solved.episode} · oracle · {solved.steps}")
    expect(byline).to_contain_text(f"{format_cost(failed.total_cost)} over all runs")

    page.get_by_label("Branch", exact=True).select_option("main")
    expect(verdict).to_have_text("not solved, finish(failure)")
    expect(verdict).not_to_contain_class("rp-solved")
    expect(byline).to_have_text(f"On main: {failed.byline}")

    page.get_by_label("Compare with", exact=False).select_option("branch-2")
    expect(verdict).to_have_text("main: not solved, finish(failure)")
    expect(page.locator(".rp-beside")).to_have_text(f"branch-2: {solved.verdict}")
    assert not page.problems


@pytest.mark.slow
def test_it_names_the_folder_and_what_is_being_done_and_errors_can_be_dismissed(session, page_on):
    page = page_on(session)
    expect(page.locator(".rp-folder")).to_have_text("Nothing to save yet")
    session.robo.set_gripper(1)
    expect(page.locator(".rp-folder")).to_have_text(f"Saved in runs/{session.output_dir.name}")

    view_model, done = ViewModel.of(session), threading.Event()
    view_model.act(view_model._watchers[0], lambda _: done.wait(), doing="Loading the scene")
    expect(page.locator(".rp-activity")).to_have_text("Loading the scene…")
    done.set()
    expect(page.locator(".rp-activity")).to_be_hidden()

    class Fails(rp.Planner):
        async def run(self, **_):
            raise RuntimeError(MARKUP + " word" * 2000)

    session.run(planner=Fails)
    fault = page.locator(".rp-head + .rp-fault")
    expect(fault).to_contain_text(f"{MARKUP} word word")
    assert fault.bounding_box()["height"] < 60
    press(fault, "Dismiss")
    expect(fault).to_be_hidden()
    assert not page.evaluate("window.hacked")


@pytest.mark.parametrize("name", ["run", 'it\'s a "run"', "a\\b <c>", "é\n);print(1"])
def test_the_line_that_reopens_a_run_works_whatever_its_folder_is_called(name):
    with rp.Session(robot="stub", suite="stub_basket", task=0, output_dir=name) as session:
        session.robo.set_gripper(1)
        line = SavedPlace.of_episode(EpisodeView(session), live=True).line
    variables = {}
    exec(line, variables)
    with variables["s"] as reopened:
        assert "\n" not in line
        assert [call.tool for call in reopened.trace] == ["set_gripper"]
        place = SavedPlace.of_episode(EpisodeView(reopened), live=True)
        assert (place.sentence, place.line) == (f"An unchanged copy of {name}", line)


def test_the_line_still_works_if_the_kernel_had_changed_its_directory(session, shell, monkeypatch):
    monkeypatch.setattr(shell, "starting_dir", "/")
    folder = str(session.output_dir)
    assert repr(folder) in SavedPlace.of_episode(EpisodeView(session), live=False).line
