import base64
import io
import re

import numpy as np
import PIL.Image

import rpent_nb as rp
from tests.helpers import grip, planner, play_known, scripted

MARKUP = '<script>alert("x")</script>'


def test_a_session_shows_its_cameras_and_its_trace(session):
    assert "No calls yet" in session._repr_html_()
    play_known(session, last=3)
    html = session._repr_html_()
    assert session.instruction in html
    assert "set_gripper(gripper=1.0, steps=12)" in html
    pictures = re.findall(r"base64,([^\"]+)", html)
    assert len(pictures) == 2 + 2 * 3
    for picture, image in zip(pictures[:2], session.images.values(), strict=True):
        shown = np.asarray(PIL.Image.open(io.BytesIO(base64.b64decode(picture))), dtype=int)
        assert np.abs(shown - image).mean() < 3
    assert len(session.trace) == 3


def test_results_traces_and_saved_runs_have_pictures_too(session):
    result = session.run(planner=scripted(grip(1)))
    kept = result._repr_html_()
    play_known(session, last=1)
    assert result._repr_html_() == kept
    for thing, pictures in ((result, 2), (session.trace, 4), (rp.load(session.output_dir), 6)):
        assert thing._repr_html_().count("<img") == pictures
    gone = result.model_copy(update={"output_dir": result.output_dir / "gone"})
    assert session.instruction in gone._repr_html_()


def test_a_models_text_stays_text(session):
    def body(toolkit):
        toolkit.dispatch(MARKUP, **{MARKUP: MARKUP})
        raise ValueError(MARKUP)

    result = session.run(planner=planner(body))
    for thing in (
        session,
        result,
        session.trace,
        session.trace[0].result,
        rp.load(result.output_dir),
    ):
        html = thing._repr_html_()
        assert "&lt;script&gt;" in html
        assert "<script" not in html


def test_a_held_call_and_branches_show_text_as_text(session):
    def body(toolkit):
        toolkit.report_turn(MARKUP)
        toolkit.dispatch(MARKUP)

    run = session.start(planner=planner(body), paused=True, image_size=32)
    held = run.next(60)
    run.step()
    session.name_branch(MARKUP)
    run.wait(60)
    session.rewind(0)
    both = session.branches.compare(MARKUP)
    for thing in (held, session.branches, session.branches[MARKUP], both):
        html = thing._repr_html_()
        assert "&lt;script&gt;" in html
        assert "<script" not in html
    assert both._repr_html_().count("<img") == 4
