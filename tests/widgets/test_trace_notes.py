"""Where the trace puts what is not a call: retries, errors and unheard messages."""

import json

import pytest

import rpent_nb as rp
from rpent_nb.testing import Reply, ScriptedServer
from rpent_nb.widgets import TraceView
from tests.helpers import FINISH, LOOK, ROOT, run

BROKEN = Reply("Out of order.", status=400)


def outline(wire, branch=None):
    """A branch's calls by their numbers, and the kinds of the notes between them."""
    view_model = wire.part._view_model
    view_model.move_cursor(branch=branch)
    view_model.refresh()
    page = wire.wait("page")
    cards = {key: card for one in wire.all("page") for key, card in one["cards"].items()}
    items = list(page["opening"])
    for card in (cards[row[0]] for row in page["rows"]):
        items += [*card["before"], {"kind": card["n"]}, *card["after"]]
    kinds = (item["kind"] for item in [*items, *page["tail"]])
    return [kind for kind in kinds if kind not in ("system", "user", "assistant")]


def test_an_error_shows_only_on_the_branches_that_went_through_it(session, wire):
    view = wire(TraceView, session)
    with ScriptedServer([LOOK, LOOK, FINISH, BROKEN, BROKEN, FINISH, FINISH]) as server:
        session.run(**server.options())
        names = ["main"]
        for place in ({"at": 1}, {}, {}, {"at": 2, "branch": "main"}):
            session.fork(**place).wait(60)
            names.append(session.result.storage.branch)
    expected = [[1, 2, 3], [1, "error"], [1, "error", "error"], [1, "error", "error", 2], [1, 2, 3]]
    for shown in (view, wire(TraceView, rp.load(session.output_dir))):
        assert [outline(shown, name) for name in names] == expected


def test_a_run_with_no_call_keeps_its_retries_its_hint_and_its_error(session, wire):
    view = wire(TraceView, session)
    run(session, [Reply(fault="overloaded"), BROKEN], say="Left.")
    run(session, [FINISH])
    assert outline(view) == ["retry", "unheard", "error", 1]


def test_an_error_that_was_saved_without_its_place_follows_its_runs_last_call(session, wire):
    run(session, [LOOK, BROKEN])
    session.robo.set_gripper(1)
    session.close()
    path = session.output_dir / "result.json"
    result = json.loads(path.read_text())
    del result["runs"][0]["head"]
    path.write_text(json.dumps(result))
    assert outline(wire(TraceView, rp.load(session.output_dir))) == [1, "error", 2]


@pytest.mark.parametrize(
    "path", sorted((ROOT / "tests/formats").rglob("transcript.json")), ids=lambda p: p.parent.name
)
def test_a_version_1_runs_calls_have_their_messages(path, opened):
    saved = rp.load(path.parent)
    view, pages = opened(TraceView, saved), []
    view.listeners.append(lambda message, _: pages.append(message))
    view._resend_all = True
    view._view_model.refresh()
    assert not view.error
    cards = {card["id"]: card for card in pages[-1]["cards"].values()}
    for message in saved.transcript:
        if message.call in cards:
            assert cards[message.call]["answer"]["id"] == message.id
    notes = [note for card in cards.values() for note in (*card["before"], *card["after"])]
    ids = [note["id"] for note in (*pages[-1]["opening"], *notes) if "id" in note]
    assert ids == sorted(set(ids))
