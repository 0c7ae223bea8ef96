import base64
import json

import pytest

import rpent_nb as rp
from rpent_nb._util.images import jpeg
from rpent_nb.testing import Reply, ScriptedServer, ToolCall, known_episode
from rpent_nb.widgets import Cameras, Panel, TraceView
from rpent_nb.widgets.trace_view import PAGE
from tests.helpers import FINISH, KNOWN_CALLS, grip, planner, play_known, scripted, wait_until


def on_page(wire, total):
    """The cards that a view has, once the trace has this many calls."""
    wire.part._view_model.refresh()
    page = wire.wait("page", lambda page: page["total"] == total)
    cards = {key: card for one in wire.all("page") for key, card in one["cards"].items()}
    return [cards[row[0]] for row in page["rows"]]


def test_a_card_shows_exactly_what_the_model_saw(session, wire):
    view = wire(TraceView, session)
    script = [
        Reply("Over the bottle.", KNOWN_CALLS[:1], input_tokens=1234, output_tokens=56),
        Reply("Hm.", [ToolCall("move_to", {"xyz": "up"})]),
        FINISH,
    ]
    with ScriptedServer(script) as server:
        run = session.start(**server.options("anthropic", "claude-opus-4-8"), paused=True)
        run.edit(gripper=1)
        run.say("Careful.")
        run.resume()
        run.wait(120)
    first, second, _ = on_page(view, 3)
    request = server.requests[1]
    assert [note["kind"] for note in first["before"]] == ["system", "user", "assistant"]
    assert first["before"][2]["text"] == "Over the bottle."
    assert "A person edited" in first["result"]
    assert json.dumps(first["result"]) in json.dumps(request.body)
    assert json.loads(first["proposed"])["gripper"] == -1
    assert first["facts"][1:] == ["1,234 tokens in, 56 out", "$0.0076"]
    assert (second["failed"], second["before"][0]["text"]) == (True, "Careful.")

    view.send("images", message=first["answer"]["id"])
    pictures = view.wait("images")["buffers"]
    assert len(pictures) == 2
    assert all(base64.b64encode(one).decode() in json.dumps(request.body) for one in pictures)
    view.wait("thumbnails", lambda thumbnails: thumbnails["sent"])

    again = wire(TraceView, rp.load(session.output_dir))
    assert on_page(again, 3) == on_page(view, 3)


def test_images_that_no_model_got_say_so_and_last_words_stay_with_their_call(session, wire):
    def body(toolkit):
        toolkit.dispatch("set_gripper", gripper=1)
        toolkit.report_turn("I give up.")

    session.run(planner=planner(body))
    view = wire(TraceView, session)
    [card] = on_page(view, 1)
    assert (card["answer"]["images"], card["after"][0]["text"]) == (0, "I give up.")
    assert not view.wait("thumbnails")["sent"]
    session.rewind(0)
    assert on_page(view, 0) == view.wait("page")["tail"] == []


def test_a_persons_list_of_objects_shows_its_numbered_picture(session, wire):
    numbered = session.robo.list_objects("wrist").images["wrist"]
    view = wire(TraceView, session)
    [card] = on_page(view, 1)
    assert view.wait("thumbnails")["cameras"] == ["wrist"]
    view.send("labelled", call=card["labelled"])
    assert view.wait("images")["buffers"] == [jpeg(numbered)]


def test_a_long_trace_sends_one_card_for_one_call_and_keeps_no_state(session, wire):
    session.run(planner=scripted(*[ToolCall("list_dir")] * 999), max_turns=2000)
    view = wire(TraceView, session)
    assert [card["n"] for card in on_page(view, 1000)] == list(range(1001 - PAGE, 1001))
    before = len(view.all("page"))
    session.call("list_dir")
    on_page(view, 1001)
    sent = view.all("page")[before:]
    assert [card["n"] for page in sent for card in page["cards"].values()] == [1001]
    assert len(json.dumps(sent)) < 3000
    assert len(json.dumps(session._repr_html_())) < 500_000

    view.send("page", by=-1)
    assert view.wait("page", lambda page: page["end"] < 1001)["end"] == 1001 - PAGE
    view.send("choose", n=500, column=0)
    page = view.wait("page", lambda page: page["chosen"] == 500)
    assert page["first"] < 500 <= page["end"]


def test_show_call_goes_to_a_call_even_before_the_panel_is_on_a_page(session, opened, wire):
    play_known(session, last=2)
    session.run(planner=scripted(*[ToolCall("list_dir")] * 2 * PAGE), max_turns=100)
    saved = rp.load(session.output_dir)
    panel = opened(Panel, saved)
    panel.show_call(2)
    cards, eye = wire(TraceView, saved), wire(Cameras, saved)
    page = cards.wait("page")
    assert (page["chosen"], page["first"]) == (2, 0)
    assert eye.wait("frame")["timeline"]["label"] == f"call 2 · step {saved.trace[1].steps}"

    panel.show_call(2, position=1)
    assert eye.wait("frame", lambda frame: frame["timeline"]["label"] == "call 1 · step 1")
    assert cards.wait("page", lambda again: again["jumps"] != page["jumps"])["chosen"] == 2
    for n in (0, -1, len(saved.trace) + 1, 1.0, True, None):
        with pytest.raises(rp.UsageError, match=f"No call {n}: choose from 1-{len(saved.trace)}"):
            panel.show_call(n)
    with pytest.raises(rp.UsageError, match=f"No position -1: choose from 0-{saved.result.steps}"):
        panel.show_call(1, -1)
    session.reset()
    with pytest.raises(rp.UsageError, match="No call 1: branch 'main' has no calls"):
        opened(Panel, session).show_call(1)


def test_rewind_fork_and_check_out_on_any_branch(panel, session):
    with ScriptedServer(known_episode()[:3] * 2) as server:
        run = session.start(**server.options(), paused=True)
        run.step(), run.step(), run.next(60)
        panel.cards.send("rewind", branch="main", n=0)
        wait_until(lambda: not session.trace)
        panel.hands.set("Words for the planner", "Lower.")
        panel.cards.send("fork", branch="main", n=1)
        wait_until(lambda: session.latest_run != run)
        assert session.latest_run.next(60).n == 2
        assert "Lower." in json.dumps(server.requests[-1].body)
        assert len(server.requests[-1].images) == 4
        session.latest_run.stop()
    panel.cards.send("checkout", branch="main")
    wait_until(lambda: len(session.trace) == 2)
    assert session.result.intervened


def test_a_fork_that_cannot_start_changes_nothing(panel, session):
    play_known(session, last=1)
    panel.hands.set("Planner", "api")
    panel.hands.set("Model", "bare")
    panel._view_model.refresh()
    panel.cards.send("fork", branch="main", n=0)
    wait_until(lambda: "needs a prefix" in panel.trace.error)
    assert (list(session.branches), len(session.trace)) == (["main"], 1)


def test_a_reset_empties_the_trace(session, wire):
    view = wire(TraceView, session)
    session.run(planner=scripted(grip(1)))
    on_page(view, 2)
    session.reset(seed=1)
    session.sim.step([0] * 7), session.sim.step([0] * 7)
    assert session.result.steps == 2
    [card] = on_page(view, 1)
    assert (card["tool"], card["outcome"], card["before"]) == ("sim.step", "2 steps", [])
